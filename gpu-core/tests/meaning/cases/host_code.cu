// What stays of a program means what it did beside the host code.
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

void rank(std::ostream& to) { to << 1; }
template <class T> struct Width { static constexpr int value = 1; };
template <> struct Width<float> {
    static constexpr int cout = 16, exit = 2, value = cout + exit;
    static std::string name() { return "float"; }
    typedef std::vector<float> Storage;
};
template <> struct Width<std::string> { static constexpr int value = 99; };
#define WIDTH(T, n) template <> struct Width<T> { static constexpr int value = n; };
WIDTH(char, 3)

template <class T, class = void> struct Stores { enum { value = 0 }; };
template <class T> struct Stores<T, decltype(void((typename T::Storage*)0))> { enum { value = 1 }; };

constexpr __host__ __device__ int rank(long) { return 1; }
constexpr __host__ __device__ int rank(int) { return 2; }
std::string rank(const std::vector<int>& all) { return std::to_string(all.size()); }

constexpr int size = 4;
namespace inner {
constexpr int size = 8, rand = 5;
}
int seed() { return std::cin.get(); }
const int out = seed();

struct Table {
    int first;
    std::vector<int> rest;
    static const int rows = 6;
    __device__ int head() const { return first; }
    void print() const { std::cout << first; }
};

// launch: 1 1
// expect: 18 3 1 2 13 6 0
__global__ void unchanged(int* out) {
    out[0] = Width<float>::value;
    out[1] = Width<char>::value;
    out[2] = Stores<Width<float>>::value;
    out[3] = rank(0);
    out[4] = inner::size + inner::rand;
    out[5] = Table::rows;
    out[6] = ((Table*)(out + 6))->head();
}

template <class T> __global__ void instantiated(T* out) { out[0] = Width<T>::value; }
template __global__ void instantiated<char>(char*);

int main() {
    Table{}.print();
    unchanged<<<1, 1>>>(nullptr);
    printf("%s %d\n", Width<float>::name().c_str(), out);
}
