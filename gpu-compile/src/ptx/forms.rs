//! The instructions that are translated, and the function of `include/gpu/ptx` for each.

use std::collections::HashMap;
use std::sync::LazyLock;

/// Each line is `opcodes : modifiers : operands`, and then a function if that is not `op_OPCODE`.
/// `-` is no function at all.
///
/// Modifiers come in groups, of which an instruction has one each, or at most one after `?`. Those
/// after `~` are optional too, and make no difference here. `$` names a set in `SETS`. Types must be
/// in order, and the rest need not be.
///
/// | Operand | Is |
/// |---|---|
/// | `d`, `D`, `V` | A result: a register, a pair such as `p\|q`, a vector |
/// | `a`, `b`, `v` | A value of the last type, one of the first, a vector of the last |
/// | `i`, `p` | An integer, a predicate |
/// | `m`, `s`, `g` | An address: in the instruction's space, shared, global |
const TABLE: &str = "
    add sub : $int : daa
    add sub : sat s32 : daa
    add sub : cc $long : daa
    addc subc : ?cc $long : daa
    mul : lo|hi $int : daa
    mul : wide u16|s16|u32|s32 : daa
    mad : lo|hi $int : daaa
    mad : wide u16|s16|u32|s32 : daaa
    mad mad24 : hi sat s32 : daaa
    mad : lo|hi cc $long : daaa
    madc : lo|hi ?cc $long : daaa
    mul24 : lo|hi u32|s32 : daa
    mad24 : lo|hi u32|s32 : daaa
    sad : $int : daaa
    div rem min max : $int : daa
    abs neg : s16|s32|s64 : da
    popc clz brev : b32|b64 : da
    bfind : ?shiftamt $long : da
    fns : b32 : daii
    bfe : $long : daii
    bfi : b32|b64 : daaii
    szext : clamp|wrap u32|s32 : dai
    bmsk : clamp|wrap b32 : dii
    dp4a : u32|s32 u32|s32 : daaa
    dp2a : lo|hi u32|s32 u32|s32 : daaa
    and or xor : pred|$bits : daa
    not : pred|$bits : da
    cnot : $bits : da
    lop3 : b32 : daaai
    shf : l|r clamp|wrap b32 : daai
    shl : $bits : dai
    shr : $bits|$int : dai
    prmt : b32 ?f4e|b4e|rc8|ecl|ecr|rc16 : daai
    vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 : u32|s32 u32|s32 u32|s32 ?sat|add : daaa
    vadd4 vsub4 vavrg4 vabsdiff4 vmin4 vmax4 : u32|s32 u32|s32 u32|s32 ?sat|add : daaa

    add sub mul : ?$round ?ftz ?sat f32 : daa
    add sub mul : ?$round f64 : daa
    add sub mul : ?rn ?ftz ?sat f16|f16x2 : daa
    add sub mul : ?rn bf16|bf16x2 : daa
    fma mad : $round ?ftz ?sat f32 : daaa : op_fma
    fma mad : $round f64 : daaa : op_fma
    fma : rn ?ftz ?sat|relu f16|f16x2 : daaa
    fma : rn ?relu bf16|bf16x2 : daaa
    div : approx|full|$round ?ftz f32 : daa
    div : $round f64 : daa
    rcp sqrt : approx|$round ?ftz f32 : da
    rcp sqrt : $round f64 : da
    rcp : approx ftz f64 : da
    rsqrt : approx ?ftz f32|f64 : da
    sin cos lg2 ex2 : approx ?ftz f32 : da
    ex2 : approx f16|f16x2 : da
    ex2 : approx ftz bf16|bf16x2 : da
    tanh : approx f32|$half : da
    abs neg : ?ftz f32|f16|f16x2 : da
    abs neg : f64|bf16|bf16x2 : da
    min max : ?ftz ?NaN f32|f16|f16x2 : daa
    min max : ?ftz ?NaN xorsign abs f32|f16|f16x2 : daa
    min max : ?NaN bf16|bf16x2 : daa
    min max : ?NaN xorsign abs bf16|bf16x2 : daa
    min max : f64 : daa
    copysign : f32|f64 : daa
    testp : finite|infinite|number|notanumber|normal|subnormal f32|f64 : da

    setp : $compare ?ftz $scalar|$half : Daa
    setp : $compare and|or|xor ?ftz $scalar|$half : Daap
    set : $compare ?ftz u16|s16|u32|s32|f32|$half $scalar|$half : daa
    set : $compare and|or|xor ?ftz u16|s16|u32|s32|f32|$half $scalar|$half : daap
    selp : $scalar : daap
    slct : ?ftz $scalar s32|f32 : dbba
    mov : pred|$scalar : da
    mov : $bits : dv : join
    mov : $bits : Va : split

    cvt : ?sat u8|s8|$int u8|s8|$int : da
    cvt : $whole ?ftz ?sat u8|s8|$int $float : da
    cvt : $round ?ftz ?sat $float u8|s8|$int : da
    cvt : ?$round|$whole ?ftz ?sat $float $float : da
    cvt : rn|rz ?relu ?satfinite f16|bf16|tf32 f32 : da
    cvt : rna ?satfinite tf32 f32 : da
    cvt : rn|rz ?relu ?satfinite f16x2|bf16x2 f32 : daa : convert_two
    cvt : rn satfinite ?relu e4m3x2|e5m2x2 f32 : daa : convert_two
    cvt : rn satfinite ?relu e4m3x2|e5m2x2 f16x2 : da
    cvt : rn ?relu f16x2 e4m3x2|e5m2x2 : da
    cvt : pack sat u16|s16 s32 : daa : convert_packing
    cvt : pack sat u8|s8|u4|s4 s32 b32 : daaa : convert_packing

    cvta : ?to shared u64 : da
    cvta : ?to global|local|const u64 : da
    isspacep : global|shared|local : di
    ld ldu : ?$order ?$scope ?$space ?nc ?ca|cg|cs|lu|cv ~L1 ~L2 ~L2 ~L2 ?v2|v4|v8 $stored : Vm : op_ld
    st : ?$order ?$scope ?$space ~wb|cg|cs|wt ~L1 ~L2 ~L2 ?v2|v4|v8 $stored : mv
    atom : ?$order ?$scope ?$space ~L2 and|or|xor|exch b32|b64 : dma
    atom : ?$order ?$scope ?$space ~L2 add|min|max $long : dma
    atom : ?$order ?$scope ?$space ~L2 inc|dec u32 : dma
    atom : ?$order ?$scope ?$space ~L2 add ~noftz f32|f64|$half : dma
    atom : ?$order ?$scope ?$space cas $bits : dmaa
    red : ?$order ?$scope ?$space ~L2 and|or|xor b32|b64 : ma : op_atom
    red : ?$order ?$scope ?$space ~L2 add|min|max $long : ma : op_atom
    red : ?$order ?$scope ?$space ~L2 inc|dec u32 : ma : op_atom
    red : ?$order ?$scope ?$space ~L2 add ~noftz f32|f64|$half : ma : op_atom
    fence : ~sc|acq_rel|acquire|release $scope :
    membar : cta|gl|sys : : op_fence
    cp : async ca|cg shared global ~L2 ~L2 : sgi
    cp : async ca|cg shared global ~L2 ~L2 : sgii
    cp : async ca|cg shared global ~L2 ~L2 : sgip : copy_unless
    cp : async commit_group|wait_all : : -
    cp : async wait_group : i : -
    prefetch prefetchu : ~global|local L1|L2 : m : -
    createpolicy : fractional ~L2 ~L2 b64 : d
    createpolicy : fractional ~L2 ~L2 b64 : da

    bar barrier : ~cta sync ~aligned : i : block_barrier
    bar barrier : ~cta sync|arrive ~aligned : ii : counted_barrier
    bar barrier : ~cta red popc ~aligned u32 : dip : block_vote
    bar barrier : ~cta red and|or ~aligned pred : dip : block_vote
    bar : warp sync : i : warp_barrier
    mbarrier : init ?shared b64 : mi : phases_start
    mbarrier : inval ?shared b64 : m : -
    mbarrier : arrive|arrive_drop ~noComplete ~release ~cta ?shared b64 : dm : phases_arrive
    mbarrier : arrive|arrive_drop ~noComplete ~release ~cta ?shared b64 : dmi : phases_arrive
    mbarrier : test_wait|try_wait ?parity ~acquire ~cta ?shared b64 : dmi : phases_test
    cp : async mbarrier arrive ?shared b64 : m : -
    cp : async mbarrier arrive noinc ?shared b64 : m : phases_arrive
    shfl : sync up|down|bfly|idx b32 : Daiii
    vote : sync all|any|uni pred : dpi
    vote : sync ballot b32 : dpi
    match : any sync b32|b64 : Dai
    match : all sync b32|b64 : Dai
    redux : sync add|min|max u32|s32 : dai
    redux : sync and|or|xor b32 : dai
    activemask : b32 : d
    nanosleep : u32 : i
    trap brkpt : : : op_trap
    griddepcontrol : wait|launch_dependents : : -

    ldmatrix : sync aligned m8n8 x1|x2|x4 ?trans ?shared b16 : Vm
    stmatrix : sync aligned m8n8 x1|x2|x4 ?trans ?shared b16 : mv
    movmatrix : sync aligned m8n8 trans b16 : da
    mma : $mma m16n8k8|m16n8k16 f16|f32 f16 f16 f16|f32 : Vvvv
    mma : $mma m16n8k8|m16n8k16 f32 bf16 bf16 f32 : Vvvv
    mma : $mma m16n8k4|m16n8k8 f32 tf32 tf32 f32 : Vvvv
    mma : $mma m16n8k16|m16n8k32 f16|f32 e4m3|e5m2 e4m3|e5m2 f16|f32 : Vvvv
    mma : $mma m8n8k4|m16n8k4|m16n8k8|m16n8k16 ~rn f64 f64 f64 f64 : Vvvv
    mma : $mma m8n8k16|m16n8k16|m16n8k32 ?satfinite s32 u8|s8 u8|s8 s32 : Vvvv
    mma : $mma m8n8k32|m16n8k32|m16n8k64 ?satfinite s32 u4|s4 u4|s4 s32 : Vvvv
";

/// A set may name those that follow it.
const SETS: [(&str, &str); 15] = [
    ("$stored", "b8|u8|s8|$scalar"),
    ("$scalar", "$bits|$int|f32|f64"),
    ("$int", "u16|s16|$long"),
    ("$long", "u32|s32|u64|s64"),
    ("$bits", "b16|b32|b64"),
    ("$float", "f16|bf16|f32|f64"),
    ("$half", "f16|f16x2|bf16|bf16x2"),
    ("$round", "rn|rz|rm|rp"),
    ("$whole", "rni|rzi|rmi|rpi"),
    ("$compare", "eq|ne|lt|le|gt|ge|lo|ls|hi|hs|$unordered"),
    ("$unordered", "equ|neu|ltu|leu|gtu|geu|num|nan"),
    ("$order", "weak|volatile|relaxed|acquire|release|acq_rel"),
    ("$scope", "cta|cluster|gpu|sys"),
    ("$space", "global|shared|local|const"),
    ("$mma", "sync aligned row col"),
];

pub(super) struct Form {
    groups: Vec<String>,
    pub(super) operands: &'static str,
    pub(super) function: Option<&'static str>,
}

/// An instruction's modifiers, as template arguments.
#[derive(Default)]
pub(super) struct Modifiers<'a> {
    pub(super) types: Vec<&'a str>,
    pub(super) flags: Vec<&'a str>,
}

pub(super) fn of(opcode: &str) -> &'static [Form] {
    static FORMS: LazyLock<HashMap<&str, Vec<Form>>> = LazyLock::new(|| {
        let mut forms = HashMap::<_, Vec<_>>::new();
        for line in TABLE.lines() {
            let fields: Vec<_> = line.split(':').map(str::trim).collect();
            for opcode in fields[0].split_whitespace() {
                let groups = (SETS.iter()).fold(fields[1].to_owned(), |text, (name, set)| {
                    text.replace(name, set)
                });
                forms.entry(opcode).or_default().push(Form {
                    groups: groups.split_whitespace().map(String::from).collect(),
                    operands: fields[2],
                    function: fields.get(3).copied(),
                });
            }
        }
        forms
    });
    FORMS.get(opcode).map_or(&[], Vec::as_slice)
}

impl Form {
    /// `None` unless these are the modifiers of this form.
    pub(super) fn accept<'a>(&self, modifiers: &[&'a str]) -> Option<Modifiers<'a>> {
        let (mut left, mut taken) = (modifiers.to_vec(), Modifiers::default());
        for group in &self.groups {
            let names = group.trim_start_matches(['?', '~']).split('|');
            let found = left
                .iter()
                .position(|it| names.clone().any(|name| name == *it));
            let Some(at) = found else {
                if group.starts_with(['?', '~']) {
                    continue;
                }
                return None;
            };
            match left.remove(at) {
                _ if group.starts_with('~') => {}
                flag if bits(flag).is_none() => taken.flags.push(flag),
                _ if left[..at].iter().any(|it| bits(it).is_some()) => return None,
                ty => taken.types.push(ty),
            }
        }
        left.is_empty().then_some(taken)
    }
}

/// The width of a type.
pub(super) fn bits(ty: &str) -> Option<u32> {
    Some(match ty {
        "pred" => 1,
        "u4" | "s4" => 4,
        "b8" | "u8" | "s8" | "e4m3" | "e5m2" => 8,
        "b16" | "u16" | "s16" | "f16" | "bf16" | "e4m3x2" | "e5m2x2" => 16,
        "b32" | "u32" | "s32" | "f32" | "tf32" | "f16x2" | "bf16x2" => 32,
        "b64" | "u64" | "s64" | "f64" => 64,
        _ => return None,
    })
}

impl Modifiers<'_> {
    pub(super) fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    /// Whether the instruction's vectors, in order, may have these lengths.
    pub(super) fn allow(&self, opcode: &str, lengths: &[usize]) -> bool {
        let width = |index: usize| bits(self.types[index]).unwrap_or_default() as usize;
        let number = |digits: &str| digits.parse::<usize>().ok();
        match (opcode, lengths) {
            (_, []) => true,
            ("mov", &[length]) => matches!(length, 1 | 2 | 4) && width(0) >= 8 * length,
            ("mma", _) => self.flags.iter().any(|flag| {
                let shape = flag.strip_prefix('m').and_then(|it| it.split_once("n8k"));
                let Some((Some(m), Some(k))) = shape.map(|(m, k)| (number(m), number(k))) else {
                    return false;
                };
                let elements = [m * 8, m * k, k * 8, m * 8];
                let registers = |at| elements[at] / 32 * width(at) / width(at).max(32);
                lengths == [0, 1, 2, 3].map(registers)
            }),
            _ => {
                let mut counts = self.flags.iter();
                lengths
                    == [(counts.find_map(|it| number(it.strip_prefix(['v', 'x'])?))).unwrap_or(1)]
            }
        }
    }
}
