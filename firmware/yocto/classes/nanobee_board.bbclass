# Finds the board: a folder of boards/, or the absolute path of one like them.

NANOBEE_BOARD ??= "gateway"
NANOBEE_BOARD_DIR = "${@nanobee_board_dir(d)}"

# Tasks depend on the files' contents, and not on where the checkout lies.
NANOBEE_BOARD_DIR[vardepvalue] = "${NANOBEE_BOARD}"

def nanobee_board_dir(d):
    boards = d.expand("${NANOBEE_CHECKOUT}/boards")
    folder = os.path.join(boards, d.getVar("NANOBEE_BOARD"))
    if not os.path.isfile(f"{folder}/board.conf"):
        known = ", ".join(sorted(os.listdir(boards)))
        bb.fatal(f"There is no {folder}/board.conf; set NANOBEE_BOARD to one of {known}")
    return folder
