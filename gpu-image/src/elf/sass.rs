//! Finding reads of `%nclusterid` in a cubin's instructions. No attribute of a kernel records them.
//!
//! The register's three axes are words that the driver puts in constant bank 0. Their places and the
//! encoding are not documented: they are what `ptxas` emits, and a test holds NVRTC's output to them.

use std::ops::RangeInclusive;

use object::LittleEndian as LE;
use object::elf::SHF_EXECINSTR;
use object::read::elf::SectionHeader;

use super::Elf;
use crate::Result;

/// It errs towards true: for an architecture that the test does not cover, and for loads of neighbouring words.
pub(crate) fn may_read_cluster_count(cubin: &[u8], sm: u32) -> Result<bool> {
    let operands: &[RangeInclusive<u64>] = match sm {
        ..90 => return Ok(false),
        // Bytes 0x15c to 0x167, in words, and the 8-byte load that starts just before them.
        90 => &[0x56..=0x59],
        // Bytes 0x2c0 to 0x2cb, in words, and in the 8-byte units of `LDCU`.
        100 | 120 => &[0xb0..=0xb2, 0x58..=0x59],
        _ => return Ok(true),
    };
    let reads = |instruction: &[u8; 16]| {
        let bits = u128::from_le_bytes(*instruction) as u64;
        let takes_a_constant = matches!(bits >> 9 & 7, 3 | 5);
        // The bank's number follows the offset.
        let operand = bits >> 40 & 0x7_ffff;
        takes_a_constant && operands.iter().any(|range| range.contains(&operand))
    };
    let file = Elf::parse(cubin)?;
    for section in file.sections.iter() {
        let is_code = section.sh_flags(LE).contains(SHF_EXECINSTR);
        if is_code && file.data(section)?.as_chunks().0.iter().any(reads) {
            return Ok(true);
        }
    }
    Ok(false)
}
