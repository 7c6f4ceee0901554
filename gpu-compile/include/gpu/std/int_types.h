// The integer types. This file has no guard: the prelude leaves out any name that
// the source declares itself, and a later `#include <stdint.h>` must still bring them all.

typedef signed char int8_t, int_least8_t, int_fast8_t;
typedef unsigned char uint8_t, uint_least8_t, uint_fast8_t, u_int8_t, u_char;
typedef short int16_t, int_least16_t, int_fast16_t;
typedef unsigned short uint16_t, uint_least16_t, uint_fast16_t, u_int16_t, ushort;
typedef int int32_t, int_least32_t, int_fast32_t;
typedef unsigned uint32_t, uint_least32_t, uint_fast32_t, u_int32_t, uint;
typedef __GPU_INT64 int64_t, int_least64_t, int_fast64_t, intmax_t, intptr_t;
typedef unsigned __GPU_INT64 uint64_t, uint_least64_t, uint_fast64_t, uintmax_t, uintptr_t, u_int64_t;
typedef ptrdiff_t ssize_t;
typedef unsigned long ulong;
