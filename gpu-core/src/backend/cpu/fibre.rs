//! Stacks for kernel threads, and the switch from one to the next.
//!
//! A waiting thread switches straight to the next one in a chain, and only the last goes back to the
//! scheduler. Threads nearly always wait at the same place, so the processor predicts the return.
//! A coroutine library goes through the scheduler each time, and mispredicts both ways.

use std::arch::naked_asm;
use std::mem::offset_of;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, ptr};

use corosensei::stack::valgrind::ValgrindStackRegistration;

use super::abi::{self, Entry, Work};
use super::machine::page_size;
use super::memory::Mapping;

/// CUDA allows a thread 512 KiB of local memory. The rest is for calls into the C library.
pub(super) const STACK_BYTES: usize = 576 << 10;
/// A guard costs two of the 65,530 mappings that Linux allows a process by default, so stacks
/// beyond this many go without.
const MAX_GUARDS: usize = 16_384;
static GUARDS: AtomicUsize = AtomicUsize::new(0);

/// A kernel thread, or the scheduler, while it is not running.
#[repr(C, align(128))]
pub(super) struct Context {
    /// First, because the image passes its address back.
    pub work: Work,
    pub stack_pointer: *mut usize,
    /// Who runs when this one waits. Valid from the first switch on, as `switch` looks ahead.
    pub next: *mut Context,
    pub operation: u32,
    pub mask: u32,
    /// The operand of the wait, and then its result.
    pub value: u32,
    pub lane: u32,
    pub entry: Option<Entry>,
    pub stack_top: *mut usize,
}

impl Context {
    pub fn new(work: Work) -> Self {
        let (stack_pointer, next) = (ptr::null_mut(), ptr::null_mut());
        Self {
            work,
            stack_pointer,
            next,
            operation: abi::EXIT,
            mask: 0,
            value: 0,
            lane: 0,
            entry: None,
            stack_top: stack_pointer,
        }
    }
}

pub(super) struct Stack {
    _valgrind: ValgrindStackRegistration,
    mapping: Mapping,
    guarded: bool,
    top: *mut usize,
}

impl Stack {
    /// `index` staggers the tops, which would otherwise all compete for the same cache sets.
    pub fn new(index: usize) -> io::Result<Self> {
        let guard = page_size().max(64 << 10);
        let stagger = index % 64 * 320 % 4096;
        let mapping = Mapping::reserve(guard + STACK_BYTES + page_size() * (1 + index % 2))?;
        let guarded =
            GUARDS.fetch_add(1, Ordering::Relaxed) < MAX_GUARDS && mapping.forbid(0..guard);
        if !guarded {
            GUARDS.fetch_sub(1, Ordering::Relaxed);
        }
        let top = mapping.start().wrapping_add(mapping.len() - stagger).cast();
        let _valgrind = ValgrindStackRegistration::new(mapping.start(), mapping.len());
        Ok(Self {
            _valgrind,
            mapping,
            guarded,
            top,
        })
    }

    pub fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.mapping.start().addr()) < self.mapping.len()
    }

    /// Makes `context` an idle fibre on this fresh stack: each switch to it runs its `entry`.
    pub fn start(&self, context: &mut Context) {
        // SAFETY: the frame lies inside the stack, on which nothing runs yet.
        unsafe {
            let frame = self.top.sub(FRAME_WORDS);
            frame
                .add(CONTEXT_WORD)
                .write(ptr::from_mut(context).expose_provenance());
            frame.add(RETURN_WORD).write(begin as *const () as usize);
            (context.stack_pointer, context.stack_top) = (frame, self.top);
        }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        GUARDS.fetch_sub(self.guarded.into(), Ordering::Relaxed);
    }
}

unsafe extern "C" fn serve(context: *mut Context) -> ! {
    loop {
        // SAFETY: the scheduler sets the entry, its work and the next context before each switch.
        unsafe {
            if let Some(entry) = (*context).entry {
                entry(context.cast());
            }
            switch(context.cast(), abi::EXIT, 0, 0, 0);
        }
    }
}

cfg_select! {
    target_arch = "x86_64" => {
        /// Six registers and the return address, as `switch` leaves them.
        const FRAME_WORDS: usize = 7;
        const CONTEXT_WORD: usize = 4;
        const RETURN_WORD: usize = 6;

        /// Records a wait in the [`Context`] at `from`, and continues its `next`. Returns the
        /// context's `value` when some other context continues it.
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn switch(from: *mut Work, operation: u32, mask: u32, value: u32, lane: u32) -> u32 {
            naked_asm!(
                "push rbp", "push rbx", "push r12", "push r13", "push r14", "push r15",
                "mov [rdi + {stack}], rsp",
                "mov [rdi + {operation}], esi",
                "mov [rdi + {operation} + 4], edx",
                "mov [rdi + {operation} + 8], ecx",
                "mov [rdi + {operation} + 12], r8d",
                "mov rdi, [rdi + {next}]",
                // Fetches the stack of the context after that, and the context after that in turn.
                "mov rax, [rdi + {next}]",
                "mov rcx, [rax + {stack}]",
                "prefetcht0 [rcx]",
                "prefetcht0 [rcx + 64]",
                "mov rax, [rax + {next}]",
                "prefetcht0 [rax + {stack}]",
                "jmp {resume}",
                stack = const offset_of!(Context, stack_pointer),
                next = const offset_of!(Context, next),
                operation = const offset_of!(Context, operation),
                resume = sym resume,
            )
        }

        /// Continues a context, and abandons the caller's stack.
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn resume(context: *mut Context) -> ! {
            naked_asm!(
                "mov rsp, [rdi + {stack}]",
                "mov eax, [rdi + {value}]",
                "pop r15", "pop r14", "pop r13", "pop r12", "pop rbx", "pop rbp",
                "ret",
                stack = const offset_of!(Context, stack_pointer),
                value = const offset_of!(Context, value),
            )
        }

        #[unsafe(naked)]
        unsafe extern "C" fn begin() -> ! {
            naked_asm!(
                ".cfi_startproc", ".cfi_undefined rip",
                "mov rdi, rbx", "call {serve}", "ud2",
                ".cfi_endproc",
                serve = sym serve,
            )
        }

        /// Makes a signal handler return into `resume(context)`.
        pub(super) fn redirect(interrupted: &mut libc::ucontext_t, context: *mut Context) {
            let registers = &mut interrupted.uc_mcontext.gregs;
            registers[libc::REG_RDI as usize] = context.expose_provenance() as i64;
            registers[libc::REG_RIP as usize] = resume as *const () as i64;
        }
    }
    target_arch = "aarch64" => {
        /// x19 to x30 and d8 to d15, as `switch` leaves them.
        const FRAME_WORDS: usize = 20;
        const CONTEXT_WORD: usize = 0;
        const RETURN_WORD: usize = 11;

        /// Records a wait in the [`Context`] at `from`, and continues its `next`. Returns the
        /// context's `value` when some other context continues it.
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn switch(from: *mut Work, operation: u32, mask: u32, value: u32, lane: u32) -> u32 {
            naked_asm!(
                "stp x19, x20, [sp, #-160]!", "stp x21, x22, [sp, #16]", "stp x23, x24, [sp, #32]",
                "stp x25, x26, [sp, #48]", "stp x27, x28, [sp, #64]", "stp x29, x30, [sp, #80]",
                "stp d8, d9, [sp, #96]", "stp d10, d11, [sp, #112]",
                "stp d12, d13, [sp, #128]", "stp d14, d15, [sp, #144]",
                "mov x9, sp",
                "str x9, [x0, #{stack}]",
                "stp w1, w2, [x0, #{operation}]",
                "stp w3, w4, [x0, #{operation} + 8]",
                "ldr x0, [x0, #{next}]",
                "b {resume}",
                stack = const offset_of!(Context, stack_pointer),
                next = const offset_of!(Context, next),
                operation = const offset_of!(Context, operation),
                resume = sym resume,
            )
        }

        /// Continues a context, and abandons the caller's stack.
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn resume(context: *mut Context) -> ! {
            naked_asm!(
                "ldr x9, [x0, #{stack}]",
                "mov sp, x9",
                "ldr w0, [x0, #{value}]",
                "ldp d14, d15, [sp, #144]", "ldp d12, d13, [sp, #128]",
                "ldp d10, d11, [sp, #112]", "ldp d8, d9, [sp, #96]",
                "ldp x29, x30, [sp, #80]", "ldp x27, x28, [sp, #64]", "ldp x25, x26, [sp, #48]",
                "ldp x23, x24, [sp, #32]", "ldp x21, x22, [sp, #16]", "ldp x19, x20, [sp], #160",
                "ret",
                stack = const offset_of!(Context, stack_pointer),
                value = const offset_of!(Context, value),
            )
        }

        #[unsafe(naked)]
        unsafe extern "C" fn begin() -> ! {
            naked_asm!(
                ".cfi_startproc", ".cfi_undefined x30",
                "mov x0, x19", "bl {serve}", "udf #0",
                ".cfi_endproc",
                serve = sym serve,
            )
        }

        /// Makes a signal handler return into `resume(context)`.
        pub(super) fn redirect(interrupted: &mut libc::ucontext_t, context: *mut Context) {
            interrupted.uc_mcontext.regs[0] = context.expose_provenance() as u64;
            interrupted.uc_mcontext.pc = resume as *const () as u64;
        }
    }
}
