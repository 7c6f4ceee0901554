// A host class's table must not keep functions that another file defines. A device class's stays.
#include <vector>
struct Stage {
    virtual ~Stage();
    virtual void run() = 0;
};
struct Last : Stage {
    ~Last();
    void run();
    std::vector<int> results;
};
Last::~Last() {}
void Last::run() { results.clear(); }

struct Shape { __device__ virtual int sides() const { return 0; } };
struct Square : Shape { __device__ int sides() const override { return 4; } };

// launch: 1 1
// expect: 4 0
__global__ void test(int* out) {
    Shape plain;
    Square square;
    out[0] = (out[1] ? plain : static_cast<Shape&>(square)).sides();
}
