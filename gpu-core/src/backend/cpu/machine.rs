//! What this machine has to offer.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// The cores that this process may use.
pub(super) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Physical memory, or a container's limit if that is lower.
pub(super) fn memory_bytes() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        // SAFETY: a query with no pointers.
        let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
        let physical = (pages as u64).saturating_mul(page_size() as u64);
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let group = groups
            .lines()
            .find_map(|line| line.strip_prefix("0::/"))
            .unwrap_or_default();
        let root = Path::new("/sys/fs/cgroup");
        let files = Path::new(group)
            .ancestors()
            .map(|group| root.join(group).join("memory.max"));
        files
            .chain([root.join("memory/memory.limit_in_bytes")])
            .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
            .fold(physical, u64::min)
    });
    *BYTES
}

pub(super) fn name() -> String {
    use std::io::BufRead;

    // Only the first core's lines are read: the whole file is slow to make on a large machine.
    let lines = fs::File::open("/proc/cpuinfo").map(|file| std::io::BufReader::new(file).lines());
    let mut lines = lines
        .into_iter()
        .flatten()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    lines
        .find_map(|line| {
            Some(
                line.strip_prefix("model name")?
                    .split_once(':')?
                    .1
                    .trim()
                    .to_owned(),
            )
        })
        .unwrap_or_else(|| format!("{} CPU", std::env::consts::ARCH))
}

pub(super) fn page_size() -> usize {
    // SAFETY: a query with no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
