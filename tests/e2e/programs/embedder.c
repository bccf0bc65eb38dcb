/* embedder SCRIPT ARGUMENT...: a program that has CPython inside it. */
int Py_BytesMain(int argc, char **argv);

int main(int argc, char *argv[])
{
    return Py_BytesMain(argc, argv);
}
