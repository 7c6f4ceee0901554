//! Small random kernels, whose results CUDA defines or NVIDIA's hardware settles.

use std::fmt::{self, Display, Write};

pub const VARIABLES: usize = 4;
pub const THREADS: usize = 64;
/// The cells that atomics update, after each thread's variables.
pub const TOTALS: usize = 3;
/// Names that have been mistaken for host code.
const AWKWARD: [&str; 8] = [
    "cout", "exit", "rand", "cerr", "at", "cudaSum", "FILE_", "atomic",
];
const VALUES: [u32; 10] = [0, 1, 2, 31, 32, 40, 300, 0x7fff_ffff, 0x8000_0000, u32::MAX];

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 33) as usize % limit
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.below(all.len())]
    }
}

#[derive(Clone, Copy)]
pub enum Edge {
    ShiftLeft,
    ShiftRight,
    SignedShiftRight,
    Divide,
    SignedDivide,
    Remainder,
    ToInt,
    ToUnsigned,
    ToShort,
    ToByte,
}

/// Every value is `unsigned`.
pub enum Value {
    Constant(u32),
    Thread,
    Variable(usize),
    Plain(Box<Value>, char, Box<Value>),
    /// Its operands and its result pass through functions that the optimiser cannot see into, as
    /// nvcc reasons about some of these as if they had no edges.
    Edge(Edge, Box<Value>, Box<Value>),
    /// Through a specialisation with an awkward member.
    Awkward(usize),
}

#[derive(Clone, Copy)]
pub enum Together {
    Ballot,
    Broadcast,
    Sum,
    Match,
}

pub enum Statement {
    Assign(usize, Value),
    Warp(usize, Together, Value),
    Atomic(usize, Value),
    If(Value, Vec<Statement>, Vec<Statement>),
    /// It runs as many times as the value's low two bits say.
    Loop(Value, Vec<Statement>),
    Break(Value),
    Continue(Value),
    /// Each thread takes a value from another, through shared memory.
    Exchange(usize, Value, u32),
}

pub struct Program {
    /// Whether masks are worked out by ballots, or else asked for.
    pub has_masks: bool,
    pub body: Vec<Statement>,
}

fn value(random: &mut Random, depth: usize) -> Value {
    use Edge::*;
    let mut operand = || Box::new(value(random, depth.saturating_sub(1)));
    if depth > 0 {
        let (a, b) = (operand(), operand());
        let edges = [
            ShiftLeft,
            ShiftRight,
            SignedShiftRight,
            Divide,
            SignedDivide,
            Remainder,
            ToInt,
            ToUnsigned,
            ToShort,
            ToByte,
        ];
        return match random.below(3) {
            0 => Value::Edge(random.pick(&edges), a, b),
            _ => Value::Plain(a, random.pick(&['+', '-', '*', '^', '&', '|', '<']), b),
        };
    }
    match random.below(8) {
        0 | 1 => Value::Constant(random.pick(&VALUES)),
        2 | 3 => Value::Thread,
        4 => Value::Awkward(random.below(AWKWARD.len())),
        _ => Value::Variable(random.below(VARIABLES)),
    }
}

fn block(random: &mut Random, depth: usize, may_leave: bool, has_masks: bool) -> Vec<Statement> {
    use Together::*;
    let statement = |_| {
        let (to, size) = (random.below(VARIABLES), 1 + random.below(2));
        let x = value(random, size);
        match random.below(12) {
            0 | 1 if depth < 3 => Statement::If(
                x,
                block(random, depth + 1, may_leave, has_masks),
                block(random, depth + 1, may_leave, has_masks),
            ),
            2 | 3 if depth < 3 => {
                Statement::Loop(x, block(random, depth + 1, !has_masks, has_masks))
            }
            4 if may_leave => [Statement::Break, Statement::Continue][random.below(2)](x),
            4 | 5 if depth == 0 => Statement::Exchange(to, x, random.below(THREADS) as u32),
            6..=8 => Statement::Warp(to, random.pick(&[Ballot, Broadcast, Sum, Match]), x),
            9 => Statement::Atomic(random.below(TOTALS), x),
            _ => Statement::Assign(to, x),
        }
    };
    (0..if depth == 0 { 8 } else { 2 }).map(statement).collect()
}

impl Program {
    pub fn new(seed: u64) -> Self {
        let has_masks = !seed.is_multiple_of(4);
        Self {
            has_masks,
            body: block(&mut Random(seed << 20), 0, false, has_masks),
        }
    }

    fn print(&self, out: &mut String, block: &[Statement], depth: usize) -> fmt::Result {
        let next = depth + 1;
        let mask = if self.has_masks {
            format!("m{depth}")
        } else {
            "__activemask()".into()
        };
        for statement in block {
            match statement {
                Statement::Assign(to, x) => writeln!(out, "v{to} += {x};")?,
                Statement::Warp(to, Together::Ballot, x) => {
                    writeln!(out, "v{to} ^= __ballot_sync({mask}, odd({x}));")?
                }
                Statement::Warp(to, Together::Broadcast, x) => writeln!(
                    out,
                    "{{ unsigned m = {mask}, first = __ffs(m) - 1, x; if (t % 32 == first) x = {x}; v{to} ^= __shfl_sync(m, x, first); }}"
                )?,
                Statement::Warp(to, Together::Sum, x) => {
                    writeln!(out, "v{to} ^= __reduce_add_sync({mask}, {x});")?
                }
                Statement::Warp(to, Together::Match, x) => {
                    writeln!(out, "v{to} ^= __match_any_sync({mask}, {x} & 3);")?
                }
                Statement::Atomic(cell, x) => {
                    let operation = ["Add", "Xor", "Max"][*cell];
                    writeln!(
                        out,
                        "atomic{operation}(out + {}, {x});",
                        VARIABLES * THREADS + cell
                    )?;
                }
                Statement::If(x, yes, no) => {
                    writeln!(out, "{{ const bool c = odd({x});")?;
                    if self.has_masks {
                        writeln!(
                            out,
                            "const unsigned b = __ballot_sync({mask}, c), m{next} = c ? b : {mask} & ~b;"
                        )?;
                    }
                    out.push_str("if (c) {\n");
                    self.print(out, yes, next)?;
                    out.push_str("} else {\n");
                    self.print(out, no, next)?;
                    out.push_str("} }\n");
                }
                Statement::Loop(x, body) => {
                    match self.has_masks {
                        true => writeln!(
                            out,
                            "for (unsigned n = {x} & 3, m{next} = {mask}; m{next} = __ballot_sync(m{next}, n), n; --n) {{"
                        )?,
                        false => writeln!(
                            out,
                            "#pragma unroll 1\nfor (unsigned n = {x} & 3; n; --n) {{"
                        )?,
                    }
                    self.print(out, body, next)?;
                    out.push_str("}\n");
                }
                Statement::Break(x) => writeln!(out, "if (odd({x})) break;")?,
                Statement::Continue(x) => writeln!(out, "if (odd({x})) continue;")?,
                Statement::Exchange(to, x, flip) => writeln!(
                    out,
                    "cells[t] = {x}; __syncthreads(); v{to} ^= cells[t ^ {flip}]; __syncthreads();"
                )?,
            }
        }
        Ok(())
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(value) => write!(f, "{value}u"),
            Self::Thread => f.write_str("t"),
            Self::Variable(index) => write!(f, "v{index}"),
            Self::Plain(a, operator, b) => write!(f, "unsigned({a} {operator} {b})"),
            Self::Awkward(index) => write!(f, "Names<float>::{}", AWKWARD[*index]),
            Self::Edge(edge, a, b) => {
                let (a, b) = (format!("opaque({a})"), format!("hidden({b})"));
                let real = format!("(float(int({a})) * float({b}))");
                match edge {
                    Edge::ShiftLeft => write!(f, "opaque({a} << {b})"),
                    Edge::ShiftRight => write!(f, "opaque({a} >> {b})"),
                    Edge::SignedShiftRight => write!(f, "opaque(int({a}) >> {b})"),
                    Edge::Divide => write!(f, "opaque({a} / {b})"),
                    Edge::SignedDivide => write!(f, "opaque(int({a}) / int({b}))"),
                    Edge::Remainder => write!(f, "opaque({a} % {b})"),
                    Edge::ToInt => write!(f, "opaque((int){real})"),
                    Edge::ToUnsigned => write!(f, "opaque({real})"),
                    Edge::ToShort => write!(f, "opaque(static_cast<short>{real})"),
                    Edge::ToByte => write!(f, "opaque((unsigned char){real})"),
                }
            }
        }
    }
}

/// One file with a kernel `kN` for each seed N.
pub fn source(seeds: impl Iterator<Item = u64>, with_host_code: bool) -> String {
    let members = |first: usize| {
        let members = AWKWARD
            .iter()
            .enumerate()
            .map(|(index, name)| format!("{name} = {}", first + index));
        format!(
            "{{ static constexpr unsigned {}; }};",
            members.collect::<Vec<_>>().join(", ")
        )
    };
    let mut out = String::new();
    if with_host_code {
        out += "#include <iostream>\n#include <vector>\nstd::vector<int> cells;\nvoid odd(std::ostream& to) { to << cells.size(); }\n";
    }
    out += &format!(
        "template <class> struct Names {}\ntemplate <> struct Names<float> {}\n",
        members(100),
        members(0)
    );
    // It must need every bit: nvcc makes a signed shift logical if only the lowest is used. It must
    // hide 0 and 1 too: both nvcc and clang divide those as if the divisor could not be zero.
    out += "__device__ unsigned nothing[3];\n__device__ unsigned opaque(unsigned x) { return (x ^ nothing[2]) + __umulhi(x, nothing[0]); }\n";
    out += "__device__ unsigned hidden(unsigned x) { return x ^ nothing[1]; }\n";
    out += "__device__ bool odd(unsigned x) { return __popc(x) % 2; }\n";
    let mut launches = String::new();
    for seed in seeds {
        let program = Program::new(seed);
        out += &format!(
            "extern \"C\" __global__ void k{seed}(unsigned* out) {{\n__shared__ unsigned cells[{THREADS}];\n"
        );
        out += "const unsigned t = threadIdx.x, m0 = ~0u;\nunsigned v0 = t, v1 = t * 2654435769u, v2 = 40 - t, v3 = t / 5;\n";
        program.print(&mut out, &program.body, 0).unwrap();
        out +=
            "out[4 * t] = v0, out[4 * t + 1] = v1, out[4 * t + 2] = v2, out[4 * t + 3] = v3;\n}\n";
        launches += &format!("k{seed}<<<1, {THREADS}>>>(nullptr); ");
    }
    if with_host_code {
        out += &format!("int main() {{ {launches}odd(std::cout); }}\n");
    }
    out
}
