// Only the host needs it, and nobody has heard of it.
#include <plotting/window.hpp>
#include "timer of mine.h"

// launch: 1 1
// expect: 7
__global__ void test(int* out) { *out = 7; }

int main() {
#ifdef SHOW_WINDOW
    plotting::Window window;
#else
#error "there is no window"
#endif
    test<<<1, 1>>>(nullptr);
}
