// A library whose time is in a template and in a function that it does not export, which lies right after that.
#include "burn.h"

namespace solver {
template <typename Real> __attribute__((noinline)) void relax(Real seconds)
{
    burn(seconds);
}
template void relax<double>(double);
}

extern "C" {
__attribute__((noinline)) static void hidden_work(double seconds)
{
    burn(seconds / 2);
    burn(seconds / 2);
}

void plugin_work(double seconds)
{
    solver::relax(seconds / 2);
    hidden_work(seconds / 2);
}
}
