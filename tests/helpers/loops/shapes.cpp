// As shapes.c, in the ways of C++.
#include <cstdlib>
#include <stdexcept>
#include <vector>

#define SEPARATE __attribute__((noinline))

namespace shapes {

using Row = std::vector<double>;
enum class Code { A, B, C, D, E, F };

SEPARATE double pair(double x, const Row &many, const Row &few)
{
    for (double term : many) { // [pair.heavy
        x = x * 0.5 + term;    // pair.heavy]
    }
    for (auto term = few.begin(); term != few.end(); ++term) { // [pair.light
        x = x * 0.25 + *term;                                  // pair.light]
    }
    return x;
}

SEPARATE double nest(double x, const Row &row, size_t n, size_t m)
{
    for (size_t i = 0; i < m; i++) {             // [nest.outer
        for (size_t j = 0; j < m; j++) {         // [nest.middle
            for (size_t k = 0; k < 3 * n; k++) { // [nest.heavy
                x = x * 0.5 + row.at(k);         // nest.heavy]
            }
            x -= row[j]; // nest.middle]
        }
        for (size_t k = 0; k < m * n; k++) { // [nest.light
            x = x * 0.25 + row.at(k);        // nest.light]
        }
        x -= row[i]; // nest.outer]
    }
    return x;
}

template <typename Body> inline void relax(int n, Body body)
{
    for (int i = 0; i < n; i++) { // [inlining.heavy
        body();                   // inlining.heavy]
    }
}

SEPARATE double inlining(double x, int n)
{
    relax(3 * n, [&] { x = x * 0.5 + 1.0; }); // inlining.call]
    for (int i = 0; i < n; i++) {             // [inlining.light
        [&] { x = x * 0.25 + 2.0; }();        // inlining.light]
    }
    return x;
}

SEPARATE double threaded(double x, const Row &many, const Row &few)
{
    double sum = 0;
#pragma omp parallel reduction(+ : sum)
    {
        double y = x;
#pragma omp for nowait
        for (size_t i = 0; i < many.size(); i++) { // [threaded.heavy
            y = y * 0.5 + many[i];                 // threaded.heavy]
        }
#pragma omp for nowait
        for (size_t i = 0; i < few.size(); i++) { // [threaded.light
            y = y * 0.25 + few[i];                // threaded.light]
        }
        sum += y;
    }
    return sum;
}

unsigned seen;

template <int K> inline double step(double x)
{
    return x / K + K;
}

SEPARATE double switching(double x, int n, const std::vector<Code> &codes)
{
    for (int i = 0; i < 3 * n; i++) { // [switching.heavy
        switch (codes[i / 256 % 8]) {
        case Code::A: x = step<3>(x); seen += 7; break;
        case Code::B: x = step<5>(x); seen ^= 9; break;
        case Code::C: x = step<6>(x); seen *= 3; break;
        case Code::D: x = step<7>(x); seen >>= 1; break;
        case Code::E: x = step<9>(x); seen -= i; break;
        case Code::F: x = step<10>(x); seen |= 4; break; // switching.heavy]
        default: throw std::range_error("code");
        }
    }
    for (int i = 0; i < n; i++) { // [switching.light
        switch (codes[i / 256 % 8]) {
        case Code::A: x = step<23>(x); seen += 7; break;
        case Code::B: x = step<25>(x); seen ^= 9; break;
        case Code::C: x = step<26>(x); seen *= 3; break;
        case Code::D: x = step<27>(x); seen >>= 1; break;
        case Code::E: x = step<29>(x); seen -= i; break;
        case Code::F: x = step<30>(x); seen |= 4; break; // switching.light]
        default: throw std::range_error("code");
        }
    }
    return x;
}

} // namespace shapes

int main(int argc, char **argv)
{
    using namespace shapes;
    int rounds = atoi(argv[1]), n = atoi(argv[2]);
    Row many(3 * n, 1.0), few(n, 2.0);
    std::vector<Code> codes;
    for (int i = 0; i < 8; i++)
        codes.push_back(Code((i + argc) % 6));
    double x = 1;
    for (int round = 0; round < rounds; round++) {
        x = nest(pair(x, many, few), many, n / (argc * argc), argc);
        x = switching(threaded(inlining(x, n), many, few), n / 2, codes);
    }
    return x < 0;
}
