/* One loop that makes the kernel find pages. */
#include <sys/mman.h>

enum { SIZE = 16 << 20 };

__attribute__((noinline)) void touch(volatile char *bytes)
{
    for (long at = 0; at < SIZE; at++)
        bytes[at] = 1;
}

int main(void)
{
    char *bytes = mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(bytes, SIZE, MADV_NOHUGEPAGE);
    touch(bytes);
    return 0;
}
