// `complex`, for <complex> and for Thrust.
#ifndef __GPU_STD_COMPLEX_H
#define __GPU_STD_COMPLEX_H
#include <gpu/std/library.h>

namespace std {

template <class T> class alignas(2 * sizeof(T)) complex {
    T re = T(), im = T();

public:
    using value_type = T;
    complex() = default;
    constexpr complex(T re, T im = T()) : re(re), im(im) {}
    template <class U> constexpr complex(const complex<U>& z) : re(z.real()), im(z.imag()) {}
    constexpr T real() const { return re; }
    constexpr T imag() const { return im; }
    constexpr void real(T x) { re = x; }
    constexpr void imag(T x) { im = x; }

    constexpr complex operator+() const { return *this; }
    constexpr complex operator-() const { return {-re, -im}; }
    friend constexpr complex operator+(complex a, complex b) { return {a.re + b.re, a.im + b.im}; }
    friend constexpr complex operator-(complex a, complex b) { return {a.re - b.re, a.im - b.im}; }
    friend constexpr complex operator*(complex a, complex b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
    friend constexpr complex operator*(complex a, T b) { return {a.re * b, a.im * b}; }
    friend constexpr complex operator*(T a, complex b) { return b * a; }
    friend constexpr complex operator/(complex a, T b) { return {a.re / b, a.im / b}; }
    friend constexpr complex operator/(complex a, complex b) {
        T size = (b.re < 0 ? -b.re : b.re) + (b.im < 0 ? -b.im : b.im);
        b = b / size;
        return a / size * complex(b.re, -b.im) / (b.re * b.re + b.im * b.im);
    }
    friend constexpr bool operator==(complex a, complex b) { return a.re == b.re && a.im == b.im; }
    friend constexpr bool operator!=(complex a, complex b) { return !(a == b); }
    template <class U> constexpr complex& operator+=(U z) { return *this = *this + z; }
    template <class U> constexpr complex& operator-=(U z) { return *this = *this - z; }
    template <class U> constexpr complex& operator*=(U z) { return *this = *this * z; }
    template <class U> constexpr complex& operator/=(U z) { return *this = *this / z; }
};

template <class T> constexpr T real(complex<T> z) { return z.real(); }
template <class T> constexpr T imag(complex<T> z) { return z.imag(); }
template <class T> constexpr T norm(complex<T> z) { return z.real() * z.real() + z.imag() * z.imag(); }
template <class T> constexpr complex<T> conj(complex<T> z) { return {z.real(), -z.imag()}; }
template <class T> inline T abs(complex<T> z) { return hypot(z.real(), z.imag()); }
template <class T> inline T arg(complex<T> z) { return atan2(z.imag(), z.real()); }
template <class T> inline complex<T> polar(T size, T angle = T()) { return {size * cos(angle), size * sin(angle)}; }
template <class T> inline complex<T> exp(complex<T> z) { return polar(exp(z.real()), z.imag()); }
template <class T> inline complex<T> log(complex<T> z) { return {log(abs(z)), arg(z)}; }
template <class T> inline complex<T> sqrt(complex<T> z) {
    T large = sqrt((abs(z) + fabs(z.real())) / 2), small = large == 0 ? 0 : fabs(z.imag()) / (2 * large);
    return {z.real() < 0 ? small : large, copysign(z.real() < 0 ? large : small, z.imag())};
}
template <class T, class U> inline complex<T> pow(complex<T> z, U power) {
    return z == T() ? complex<T>(power == U()) : exp(log(z) * complex<T>(power));
}
template <class T> inline complex<T> sin(complex<T> z) { return {sin(z.real()) * cosh(z.imag()), cos(z.real()) * sinh(z.imag())}; }
template <class T> inline complex<T> cos(complex<T> z) { return {cos(z.real()) * cosh(z.imag()), -sin(z.real()) * sinh(z.imag())}; }

}

#endif
