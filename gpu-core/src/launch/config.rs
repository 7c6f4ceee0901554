//! The shape of a launch.

/// A size on up to three axes. It converts from a `u32`, or a pair, triple or array of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dim3(pub(crate) [u32; 3]);

impl From<u32> for Dim3 {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<(u32, u32)> for Dim3 {
    fn from((x, y): (u32, u32)) -> Self {
        Self([x, y, 1])
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self([x, y, z])
    }
}

impl From<[u32; 2]> for Dim3 {
    fn from([x, y]: [u32; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[u32; 3]> for Dim3 {
    fn from(axes: [u32; 3]) -> Self {
        Self(axes)
    }
}

/// How many threads a launch runs, in which blocks, and with how much shared memory. It is checked
/// against the device's and the kernel's limits at the launch.
///
/// ```
/// use gpu_core::LaunchConfig;
///
/// let elementwise = LaunchConfig::linear(1_000_000);
/// let tiled = LaunchConfig::new((32, 32), (16, 16)).shared_bytes(2048);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct LaunchConfig {
    pub(super) threads: Threads,
    pub(super) cluster: Option<[u32; 3]>,
    pub(super) cooperative: bool,
    /// `None` if the number given was negative or huge.
    pub(super) shared_bytes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Threads {
    /// `threads` is `None` if the number given was negative or huge.
    AtLeast {
        threads: Option<u64>,
        block: Option<u32>,
    },
    Exactly {
        grid: [u32; 3],
        block: [u32; 3],
    },
}

impl LaunchConfig {
    /// At least `threads` threads along x, in blocks that suit the kernel. The last block may run
    /// past the count, so the kernel must check its index. Any integer type will do.
    #[inline]
    pub fn linear(threads: impl TryInto<u64>) -> Self {
        Self {
            threads: Threads::AtLeast {
                threads: threads.try_into().ok(),
                block: None,
            },
            cluster: None,
            cooperative: false,
            shared_bytes: Some(0),
        }
    }

    /// Like [`linear`](Self::linear), in blocks of exactly `block` threads, for a kernel whose shared
    /// memory depends on that size.
    #[inline]
    pub fn linear_blocks(threads: impl TryInto<u64>, block: u32) -> Self {
        Self {
            threads: Threads::AtLeast {
                threads: threads.try_into().ok(),
                block: Some(block),
            },
            ..Self::linear(0)
        }
    }

    /// Exactly `grid` blocks of `block` threads. An empty grid runs nothing.
    #[inline]
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self {
            threads: Threads::Exactly {
                grid: grid.into().0,
                block: block.into().0,
            },
            cluster: None,
            cooperative: false,
            shared_bytes: Some(0),
        }
    }

    /// Gives each block this much dynamic (`extern __shared__`) memory. Sizes past 48 KiB need no
    /// opting in. Any integer type will do.
    #[inline]
    pub fn shared_bytes(self, bytes: impl TryInto<u64>) -> Self {
        Self {
            shared_bytes: bytes.try_into().ok(),
            ..self
        }
    }

    /// Runs all the blocks at once, so that the kernel may call `this_grid().sync()`. The grid must be
    /// within [`Kernel::cooperative_blocks`](crate::Kernel::cooperative_blocks). LLVM Offload has none.
    pub fn cooperative(self) -> Self {
        Self {
            cooperative: true,
            ..self
        }
    }

    /// Groups the blocks into clusters of this shape, which must divide the grid. Only the CUDA back
    /// end has clusters, from sm_90 on.
    pub fn cluster(self, blocks: impl Into<Dim3>) -> Self {
        Self {
            cluster: Some(blocks.into().0).filter(|blocks| *blocks != [1; 3]),
            ..self
        }
    }
}
