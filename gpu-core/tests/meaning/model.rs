//! Runs a generated kernel as a GPU would: a statement at a time, for all its active threads.

use crate::program::{Edge, Program, Statement, THREADS, TOTALS, Together, VARIABLES, Value};

struct Machine {
    variables: [[u32; VARIABLES]; THREADS],
    totals: [u32; TOTALS],
}

/// What the kernel leaves in its buffer.
pub fn run(program: &Program) -> Vec<i32> {
    let start = |t: u32| [t, t.wrapping_mul(2654435769), 40u32.wrapping_sub(t), t / 5];
    let mut machine = Machine {
        variables: std::array::from_fn(|t| start(t as u32)),
        totals: [0; TOTALS],
    };
    machine.block(&program.body, u64::MAX, &mut 0);
    machine
        .variables
        .as_flattened()
        .iter()
        .chain(&machine.totals)
        .map(|&word| word as i32)
        .collect()
}

fn threads(mask: u64) -> impl Iterator<Item = usize> {
    (0..THREADS).filter(move |t| mask >> t & 1 != 0)
}

fn select(mask: u64, test: impl Fn(usize) -> bool) -> u64 {
    threads(mask).filter(|&t| test(t)).map(|t| 1 << t).sum()
}

impl Machine {
    fn value(&self, value: &Value, t: usize) -> u32 {
        match value {
            Value::Constant(value) => *value,
            Value::Thread => t as u32,
            Value::Variable(index) => self.variables[t][*index],
            Value::Awkward(index) => *index as u32,
            Value::Plain(a, operator, b) => {
                let (a, b) = (self.value(a, t), self.value(b, t));
                match operator {
                    '+' => a.wrapping_add(b),
                    '-' => a.wrapping_sub(b),
                    '*' => a.wrapping_mul(b),
                    '^' => a ^ b,
                    '&' => a & b,
                    '|' => a | b,
                    _ => u32::from(a < b),
                }
            }
            Value::Edge(edge, a, b) => {
                let (a, b) = (self.value(a, t), self.value(b, t));
                let real = a as i32 as f32 * b as f32;
                match edge {
                    Edge::ShiftLeft => a.unbounded_shl(b),
                    Edge::ShiftRight => a.unbounded_shr(b),
                    Edge::SignedShiftRight => (a as i32).unbounded_shr(b) as u32,
                    Edge::Divide | Edge::SignedDivide | Edge::Remainder if b == 0 => u32::MAX,
                    Edge::Divide => a / b,
                    Edge::SignedDivide => (a as i32).wrapping_div(b as i32) as u32,
                    Edge::Remainder => a % b,
                    Edge::ToInt => real as i32 as u32,
                    Edge::ToUnsigned => real as u32,
                    Edge::ToShort => real as i32 as i16 as u32,
                    Edge::ToByte => real as u32 & 0xff,
                }
            }
        }
    }

    /// Returns the threads that reach the end, and adds those that leave the loop to `broken`.
    fn block(&mut self, block: &[Statement], mut active: u64, broken: &mut u64) -> u64 {
        use Statement::*;
        for statement in block {
            let (Assign(_, x)
            | Warp(_, _, x)
            | Atomic(_, x)
            | If(x, ..)
            | Loop(x, _)
            | Break(x)
            | Continue(x)
            | Exchange(_, x, _)) = statement;
            let x: [u32; THREADS] = std::array::from_fn(|t| self.value(x, t));
            let odd = select(active, |t| x[t].count_ones() % 2 == 1);
            match statement {
                Assign(to, _) => threads(active).for_each(|t| {
                    self.variables[t][*to] = self.variables[t][*to].wrapping_add(x[t])
                }),
                Exchange(to, _, flip) => {
                    threads(active).for_each(|t| self.variables[t][*to] ^= x[t ^ *flip as usize])
                }
                Warp(to, together, _) => {
                    for t in threads(active) {
                        let warp = active & u64::from(u32::MAX) << (t & 32);
                        self.variables[t][*to] ^= match together {
                            Together::Ballot => (odd >> (t & 32)) as u32,
                            Together::Broadcast => x[warp.trailing_zeros() as usize],
                            Together::Sum => {
                                threads(warp).fold(0, |sum: u32, t| sum.wrapping_add(x[t]))
                            }
                            Together::Match => {
                                (select(warp, |other| x[other] & 3 == x[t] & 3) >> (t & 32)) as u32
                            }
                        };
                    }
                }
                Atomic(cell, _) => {
                    let combine = [u32::wrapping_add, std::ops::BitXor::bitxor, Ord::max][*cell];
                    self.totals[*cell] = threads(active)
                        .map(|t| x[t])
                        .fold(self.totals[*cell], combine);
                }
                If(_, yes, no) => {
                    active = self.block(yes, odd, broken) | self.block(no, active & !odd, broken)
                }
                Loop(_, body) => {
                    let mut left = 0;
                    for trip in 0..3 {
                        self.block(body, select(active & !left, |t| trip < x[t] & 3), &mut left);
                    }
                }
                Break(_) => (*broken, active) = (*broken | odd, active & !odd),
                Continue(_) => active &= !odd,
            }
        }
        active
    }
}
