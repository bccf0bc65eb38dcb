/* Three functions under one FDE, as assembly may have. Only the second runs. */
__asm__(".text\n"
        ".type first, @function\n"
        ".type second, @function\n"
        ".cfi_startproc\n"
        "first: nop; nop; ret\n"
        ".size first, . - first\n"
        "second: mov $600000000, %ecx\n"
        "1: dec %ecx; jnz 1b; ret\n"
        ".size second, . - second\n"
        ".type third, @function\n"
        "third: nop; nop; ret\n"
        ".size third, . - third\n"
        ".cfi_endproc\n");

void second(void);

int main(void)
{
    second();
    return 0;
}
