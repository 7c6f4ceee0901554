//! The ways in which a kernel can fail.

use std::fmt;

use super::fibre::STACK_BYTES;

/// A thread of a grid.
#[derive(Debug, Clone, Copy)]
pub(super) struct Position {
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

#[derive(Debug)]
pub(super) enum Fault {
    Trap(Position),
    Assertion {
        at: Position,
        text: String,
        file: String,
        line: u32,
    },
    /// The thread did something that g++ could not be made to give a GPU's result for.
    Edge(Position, String),
    /// The thread waits for lanes that are waiting for something else.
    Deadlock {
        at: Position,
        mask: u32,
        absent: u32,
    },
    BadAddress(usize),
    StackOverflow,
    Division,
    BadInstruction,
    SharedOverrun {
        block: [u32; 3],
        bytes: u32,
    },
    NoMemory(std::io::Error),
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {:?} of block {:?}", self.thread, self.block)
    }
}

/// Completes "kernel `name`: ".
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trap(at) => write!(f, "{at} hit a trap"),
            Self::Assertion {
                at,
                text,
                file,
                line,
            } => {
                write!(f, "{file}:{line}: assertion `{text}` failed in {at}")
            }
            Self::Edge(at, what) => write!(
                f,
                "{at} {what}, at a place where g++ cannot give a GPU's result; clang++ can"
            ),
            Self::Deadlock { at, mask, absent } => write!(
                f,
                "a barrier can never complete: {at} waits in a warp operation with mask {mask:#010x}, \
                 but lanes {absent:#010x} wait at another barrier, or with another mask"
            ),
            // x86-64 reports no address for one that is misaligned or outside the address space.
            Self::BadAddress(0) => f.write_str("a thread used a null, misaligned or wild pointer"),
            Self::BadAddress(address) => {
                write!(f, "a thread accessed the invalid address {address:#x}")
            }
            Self::StackOverflow => write!(
                f,
                "stack overflow: a thread used more than {} KiB",
                STACK_BYTES >> 10
            ),
            Self::Division => {
                f.write_str("a thread divided an integer by zero, or the lowest one by -1")
            }
            Self::BadInstruction => f.write_str("a thread hit a trap or an illegal instruction"),
            Self::SharedOverrun { block, bytes } => {
                write!(
                    f,
                    "block {block:?} wrote past the end of its {bytes} bytes of dynamic shared memory"
                )
            }
            Self::NoMemory(error) => {
                write!(f, "there is no memory for its threads' stacks: {error}")
            }
        }
    }
}
