/* One endless loop of so many instructions that few samples fall on the same one. */
int main(void)
{
    for (;;)
        __asm__ volatile(".rept 200000\nnop\n.endr");
}
