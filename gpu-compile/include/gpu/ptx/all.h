// What inline PTX is translated into, for the CPU and AMD. src/ptx/forms.rs lists the instructions.
#ifndef __GPU_NVIDIA
#include <gpu/addresses.h>
#include <gpu/ptx/numbers.h>
#include <gpu/ptx/floats.h>
#include <gpu/ptx/integers.h>
#include <gpu/ptx/conversions.h>
#include <gpu/ptx/memory.h>
#include <gpu/ptx/threads.h>
#include <gpu/ptx/matrices.h>
#endif
