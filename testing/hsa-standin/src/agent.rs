//! The system and its agents: one CPU, and the GPUs.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;

use standin_executor::setting;

use crate::abi::{Out, Status, TICKS_PER_SECOND, UserData, Visitor, now, visit};
use crate::memory;

static GPUS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let list = setting(
        "GPU_STANDIN_AMD_GPUS",
        "gfx942:sramecc+:xnack-,gfx1100".to_owned(),
    );
    list.split_terminator(',').map(str::to_owned).collect()
});

/// HIP writes here to flush what the CPU has put in device memory.
static FLUSH_REGISTER: AtomicU32 = AtomicU32::new(0);

/// `hsa_agent_t`. An agent's handle is also that of its one instruction set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Agent(pub u64);

impl Agent {
    pub const CPU: Self = Self(1);

    fn all() -> impl Iterator<Item = Self> {
        (1..=1 + GPUS.len() as u64).map(Self)
    }

    fn node(self) -> u32 {
        self.0 as u32 - 1
    }

    /// The architecture with its features.
    fn target(self) -> &'static str {
        self.node()
            .checked_sub(1)
            .map_or("cpu", |index| &GPUS[index as usize])
    }

    fn processor(self) -> &'static str {
        self.target().split(':').next().unwrap_or_default()
    }

    fn has_wide_wavefronts(self) -> bool {
        self.target().starts_with("gfx9")
    }

    /// Answers `hsa_agent_info_t`.
    fn info(self, attribute: u32, out: &Out) -> Status {
        let wide = self.has_wide_wavefronts();
        match attribute {
            0 => out.put_text(self.processor()),
            2 => out.put(1u32), // it takes kernel dispatches
            4 => out.put(0u32), // profile: base
            6 => out.put(if wide { 64u32 } else { 32 }), // wavefront size
            7 => out.put([1024u16; 3]), // workgroup limit on each axis
            8 => out.put(1024u32), // workgroup limit
            9 => out.put([u32::MAX; 3]), // grid limit on each axis
            10 => out.put(u32::MAX), // grid limit
            12 => out.put(128u32), // most queues
            13 => out.put(64u32), // smallest queue
            14 => out.put(1u32 << 17), // largest queue
            16 => out.put(self.node()),
            17 => out.put(u32::from(self != Self::CPU)), // device type
            18 => out.put([1u32 << 15, 1 << 22, 0, 0]),  // cache sizes
            20 => out.put([0u8; 128]),                   // extensions
            21 | 22 => out.put(1u16),                    // HSA version
            _ => self.amd_info(attribute, out),
        }
    }

    /// Answers `hsa_amd_agent_info_t`.
    fn amd_info(self, attribute: u32, out: &Out) -> Status {
        let simds: u32 = if self.has_wide_wavefronts() { 4 } else { 2 };
        match attribute {
            0xA000 => out.put(0x7400 + self.node()), // chip
            0xA001 => out.put(64u32),                // cache line
            0xA002 | 0xA014 => out.put(4u32),        // compute units
            0xA003 | 0xA008 => out.put(1000u32),     // clocks, in MHz
            0xA004 | 0xA112 => out.put(self.node()), // the driver's numbers for it
            0xA006 => out.put(self.node() << 8),     // PCI address
            0xA007 => out.put(256u32),               // memory bus width
            0xA009 => out.put_text(&format!("Stand-in {}", self.processor())),
            0xA00A => out.put(32u32), // wavefronts on a compute unit
            0xA00B => out.put(simds),
            0xA00C | 0xA00D | 0xA111 => out.put(1u32), // shader engines, arrays and dies
            0xA00E => out.put([FLUSH_REGISTER.as_ptr(); 2]),
            0xA00F | 0xA012 | 0xA10B => out.put(0u32), // PCI domain, revision, XGMI engines
            0xA010 => out.put(true),                   // cooperative queues
            0xA013 => out.put(false),                  // direct host access
            0xA011 => out.put_text(&format!("GPU-{:016x}", self.0)),
            0xA015 => out.put(memory::available(self)),
            0xA016 => out.put(TICKS_PER_SECOND),
            0xA108 | 0xA109 => out.put(1000u32), // firmware versions
            0xA10A => out.put(2u32),             // copy engines
            0xA113 => out.put(Self::CPU),        // nearest CPU
            0xA114 | 0xA115 => out.put(0u64),    // memory properties, packet extensions
            0xA116 | 0xA117 => out.put(1u64 << 28), // scratch limits
            _ => Status::INVALID_ARGUMENT,
        }
    }
}

/// The first entry of the loader extension. Device addresses are the host's already.
extern "C" fn host_address(device: usize, host: Out) -> Status {
    host.put(device)
}

export! {
    fn hsa_init() { Status::SUCCESS }

    fn hsa_shut_down() { Status::SUCCESS }

    fn hsa_status_string(_: Status, text: Out) { text.put(c"an error from the stand-in".as_ptr()) }

    fn hsa_amd_register_system_event_handler() { Status::SUCCESS }

    fn hsa_system_get_info(attribute: u32, out: Out) {
        match attribute {
            0 | 1 | 0x207 => out.put(1u16), // versions: HSA 1.1, and the major one of AMD's part
            0x208 => out.put(14u16),
            2 => out.put(now()),
            3 => out.put(TICKS_PER_SECOND),
            0x201..=0x206 => out.put(false), // shared virtual memory, and other options
            _ => Status::INVALID_ARGUMENT,
        }
    }

    fn hsa_system_get_major_extension_table(_: u16, _: u16, bytes: usize, table: Out) {
        table.put_bytes(&vec![0; bytes]);
        table.put(host_address as extern "C" fn(usize, Out) -> Status)
    }

    fn hsa_iterate_agents(visitor: Visitor<Agent>, data: UserData) {
        visit(Agent::all(), |agent| visitor(agent, data))
    }

    fn hsa_agent_get_info(agent: Agent, attribute: u32, out: Out) { agent.info(attribute, &out) }

    fn hsa_agent_iterate_isas(agent: Agent, visitor: Visitor<Agent>, data: UserData) {
        visitor(agent, data)
    }

    fn hsa_isa_get_info_alt(agent: Agent, attribute: u32, out: Out) {
        let name = format!("amdgcn-amd-amdhsa--{}", agent.target());
        match attribute {
            0 => out.put(name.len() as u32 + 1),
            1 => out.put_text(&name),
            _ => Status::INVALID_ARGUMENT,
        }
    }
}
