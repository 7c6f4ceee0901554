//! The table that follows the ELF file in a CPU image.
//!
//! Integers are little-endian. A `string` is a `u32` length and UTF-8 bytes. A `record` is a `u32`
//! length and that many bytes; readers skip what follows the fields that they know, in a record and
//! in the table, so fields can be added without a new version. Addresses are the ELF file's own.
//!
//! ```text
//! image   ELF file, table, footer
//! table   target: string, anchor: u64, u32 count, kernel records, u32 count, global records
//! kernel  symbol: string, entry: u64, max_threads: u32, u32 count, parameters
//! param   offset: u32, size: u32, kind: u32
//! global  symbol: string, address: u64, size: u64
//! footer  table length: u64, version: u32, CRC-32 of all bytes before it: u32, "GPUCPU\r\n"
//! ```

const MAGIC: &[u8; 8] = b"GPUCPU\r\n";
/// Covers this layout and the calling convention in `cpu/abi.h`. Version 2 adds an operation.
const VERSION: u32 = 2;
const FOOTER_BYTES: usize = 24;

/// What a CPU image holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// The target's name, such as `x86_64-v3`.
    pub target: String,
    /// The address of the exported `__gpu_anchor`, from which a loader finds all the others.
    pub anchor: u64,
    /// The kernels.
    pub kernels: Vec<Kernel>,
    /// The `__device__` and `__constant__` variables.
    pub globals: Vec<Global>,
}

/// A kernel of a CPU image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The symbol that the kernel would have on a GPU.
    pub symbol: String,
    /// The address of the function that runs its threads.
    pub entry: u64,
    /// The first argument of `__launch_bounds__`, or 0.
    pub max_threads: u32,
    /// The parameters, in order.
    pub params: Vec<Param>,
}

/// A parameter's place among the packed arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its first byte.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// 1 for an integer, 2 for a float, 3 for a pointer; anything else is unknown.
    pub kind: u32,
}

/// A global of a CPU image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    /// The symbol that the variable would have on a GPU.
    pub symbol: String,
    /// Its address.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
}

impl Table {
    /// Verifies an image's checksum, and splits it into its table and its ELF file.
    pub fn read(image: &[u8]) -> Result<(Self, &[u8]), String> {
        let (body, footer) = image
            .split_last_chunk::<FOOTER_BYTES>()
            .filter(|(_, footer)| footer.ends_with(MAGIC))
            .ok_or("this ELF file has no kernel table: it is cut short, or is not a CPU image")?;
        let damaged = || "the CPU image's kernel table is malformed".to_owned();
        let mut footer = Reader(footer);
        let length = footer.u64().ok_or_else(damaged)?;
        let version = footer.u32().ok_or_else(damaged)?;
        if footer.u32() != Some(crc32fast::hash(&image[..body.len() + 12])) {
            return Err("the CPU image is corrupt: its checksum does not match".into());
        }
        if !(1..=VERSION).contains(&version) {
            return Err(format!(
                "the CPU image has version {version}, but this library reads up to version {VERSION}"
            ));
        }
        let start = usize::try_from(length)
            .ok()
            .and_then(|n| body.len().checked_sub(n));
        let (elf, table) = body.split_at(start.ok_or_else(damaged)?);
        Ok((Reader(table).table().ok_or_else(damaged)?, elf))
    }

    /// Makes an image of a linked ELF file.
    pub fn append_to(&self, mut image: Vec<u8>) -> Vec<u8> {
        let start = image.len();
        put_sized(&mut image, self.target.as_bytes());
        image.extend(self.anchor.to_le_bytes());
        put_count(&mut image, self.kernels.len());
        for kernel in &self.kernels {
            let mut record = Vec::new();
            put_sized(&mut record, kernel.symbol.as_bytes());
            record.extend(kernel.entry.to_le_bytes());
            record.extend(kernel.max_threads.to_le_bytes());
            put_count(&mut record, kernel.params.len());
            let fields = kernel
                .params
                .iter()
                .flat_map(|p| [p.offset, p.size, p.kind]);
            record.extend(fields.flat_map(u32::to_le_bytes));
            put_sized(&mut image, &record);
        }
        put_count(&mut image, self.globals.len());
        for global in &self.globals {
            let mut record = Vec::new();
            put_sized(&mut record, global.symbol.as_bytes());
            record.extend(global.address.to_le_bytes());
            record.extend(global.size.to_le_bytes());
            put_sized(&mut image, &record);
        }
        image.extend(((image.len() - start) as u64).to_le_bytes());
        image.extend(VERSION.to_le_bytes());
        image.extend(crc32fast::hash(&image).to_le_bytes());
        image.extend(MAGIC);
        image
    }
}

fn put_count(out: &mut Vec<u8>, count: usize) {
    out.extend((count as u32).to_le_bytes());
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_count(out, bytes.len());
    out.extend(bytes);
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()? as usize;
        self.0.split_off(..length)
    }

    fn string(&mut self) -> Option<String> {
        let text = str::from_utf8(self.sized()?).ok()?;
        (!text.is_empty() && !text.contains('\0')).then(|| text.to_owned())
    }

    /// Grows with the bytes really present, whatever the count claims.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.u32()?).map(|_| item(self)).collect()
    }

    fn table(&mut self) -> Option<Table> {
        Some(Table {
            target: self.string()?,
            anchor: self.u64()?,
            kernels: self.list(|table| Reader(table.sized()?).kernel())?,
            globals: self.list(|table| Reader(table.sized()?).global())?,
        })
    }

    fn kernel(&mut self) -> Option<Kernel> {
        Some(Kernel {
            symbol: self.string()?,
            entry: self.u64()?,
            max_threads: self.u32()?,
            params: self.list(|record| {
                Some(Param {
                    offset: record.u32()?,
                    size: record.u32()?,
                    kind: record.u32()?,
                })
            })?,
        })
    }

    fn global(&mut self) -> Option<Global> {
        Some(Global {
            symbol: self.string()?,
            address: self.u64()?,
            size: self.u64()?,
        })
    }
}
