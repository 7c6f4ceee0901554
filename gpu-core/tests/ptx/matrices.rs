//! `mma.sync`, `ldmatrix` and `stmatrix`, against the layouts in PTX's manual.

use std::fmt::Write;

use gpu_core::{LaunchConfig, Source};

use crate::instructions::expand;
use crate::model::{Instruction, Type, exactly, value};
use crate::{Random, load, operands, run};

const PRODUCTS: [&str; 8] = [
    "m16n8k{8,16}.row.col.{f16.f16.f16.f16,f32.f16.f16.f32,f32.bf16.bf16.f32}",
    "m16n8k{4,8}.row.col.f32.tf32.tf32.f32",
    "m16n8k32.row.col.f32.{e4m3,e5m2}.{e4m3,e5m2}.f32",
    "m16n8k16.row.col.{f32.e4m3.e5m2.f32,f16.e4m3.e4m3.f16}",
    "{m8n8k4,m16n8k4,m16n8k8,m16n8k16}.row.col.f64.f64.f64.f64",
    "{m8n8k16,m16n8k16,m16n8k32}.row.col.{s32.s8.s8,s32.u8.s8,satfinite.s32.s8.u8}.s32",
    "{m8n8k32,m16n8k32,m16n8k64}.row.col.{s32.s4.s4,satfinite.s32.u4.s4}.s32",
    "m16n8k32.row.col.s32.u8.u8.s32",
];
/// Each lane has this many words for each matrix.
const WORDS: usize = 8;
const WARPS: usize = 16;

/// One of D, A, B and C.
struct Matrix {
    ty: Type,
    rows: usize,
    columns: usize,
    which: usize,
}

impl Matrix {
    fn all(it: &Instruction) -> [Self; 4] {
        let shape = it.name.split('.').nth(3).unwrap()[1..]
            .split_once("n8k")
            .unwrap();
        let [m, k] = [shape.0, shape.1].map(|digits| digits.parse().unwrap());
        std::array::from_fn(|which| {
            let (rows, columns) = [(m, 8), (m, k), (k, 8), (m, 8)][which];
            Self {
                ty: it.types[which],
                rows,
                columns,
                which,
            }
        })
    }

    fn in_a_register(&self) -> usize {
        (32 / self.ty.bits as usize).max(1)
    }

    fn registers(&self) -> usize {
        self.rows * self.columns / 32 / self.in_a_register()
    }

    /// Which of a warp's words has an element, and at which bit.
    fn place(&self, row: usize, column: usize) -> (usize, u32) {
        let (run, halves) = (self.in_a_register(), self.rows / 8);
        let (lane, element) = match self.which {
            1 => (
                4 * (row % 8) + column / run % 4,
                (column / run / 4 * halves + row / 8) * run + column % run,
            ),
            2 => (4 * column + row / run % 4, row / run / 4 * run + row % run),
            _ => (4 * (row % 8) + column / 2, row / 8 * 2 + column % 2),
        };
        (
            (4 * lane + self.which) * WORDS + element / run,
            (element % run) as u32 * self.ty.bits,
        )
    }

    fn get(&self, words: &[u64], row: usize, column: usize) -> f64 {
        let (word, shift) = self.place(row, column);
        let bits = words[word] >> shift;
        self.ty
            .fraction
            .map_or(self.ty.integer(bits) as f64, |_| value(self.ty, bits))
    }
}

fn products() -> Vec<Instruction> {
    let names = PRODUCTS.iter().flat_map(|pattern| expand(pattern));
    names
        .map(|name| Instruction::new(&format!("mma.sync.aligned.{name}")))
        .collect()
}

fn moves() -> Vec<Instruction> {
    let names = expand("{ld,st}matrix.sync.aligned.m8n8.{x1,x2,x4}{,.trans}{,.shared}.b16");
    names.iter().map(|name| Instruction::new(name)).collect()
}

fn count(it: &Instruction) -> usize {
    [1, 2, 4]
        .into_iter()
        .find(|count| it.has(&format!("x{count}")))
        .unwrap()
}

pub fn source() -> Source {
    let mut text = String::from("typedef unsigned long long word;\n");
    let head = "extern \"C\" __global__ void";
    for (index, it) in products().iter().enumerate() {
        let (mut vectors, mut bindings) = (Vec::new(), Vec::new());
        for matrix in Matrix::all(it) {
            let (constraint, ty) = if matrix.ty.bits == 64 {
                ("d", "double")
            } else {
                ("r", "unsigned")
            };
            let names = (0..matrix.registers()).map(|at| {
                bindings.push(match matrix.which {
                    0 => format!("\"={constraint}\"(*({ty}*)(y + {at}))"),
                    which => format!(
                        "\"{constraint}\"(*(const {ty}*)(x + {}))",
                        which * WORDS + at
                    ),
                });
                format!("%{}", bindings.len() - 1)
            });
            vectors.push(format!("{{{}}}", names.collect::<Vec<_>>().join(", ")));
        }
        let (outputs, inputs) = bindings.split_at(Matrix::all(it)[0].registers());
        let _ = writeln!(
            text,
            "{head} product{index}(const word* x, word* y) {{ x += {0} * threadIdx.x, y += {0} * threadIdx.x;\n\
             asm(\"{1} {2};\" : {3} : {4}); }}",
            4 * WORDS,
            it.name,
            vectors.join(", "),
            outputs.join(", "),
            inputs.join(", ")
        );
    }
    // The input is a tile, each lane's four registers, and each lane's row. The output is the first two.
    for (index, it) in moves().iter().enumerate() {
        let vector = ["%0", "%1", "%2", "%3"][..count(it)].join(", ");
        let operands = if it.name.starts_with("ld") {
            format!("{{{vector}}}, [%4]")
        } else {
            format!("[%4], {{{vector}}}")
        };
        let address = if it.has("shared") {
            "\"r\"((unsigned)__cvta_generic_to_shared(row))"
        } else {
            "\"l\"(row)"
        };
        let _ = writeln!(
            text,
            "{head} move{index}(const uint4* x, uint4* y) {{ __shared__ uint4 tile[32];\n\
             tile[threadIdx.x] = x[threadIdx.x]; __syncwarp();\n\
             uint4 r = x[32 + threadIdx.x], *row = tile + x[64 + threadIdx.x].x;\n\
             asm volatile(\"{} {operands};\" : \"+r\"(r.x), \"+r\"(r.y), \"+r\"(r.z), \"+r\"(r.w) : {address} : \"memory\");\n\
             __syncwarp(); y[threadIdx.x] = tile[threadIdx.x], y[32 + threadIdx.x] = r; }}",
            it.name
        );
    }
    Source::new(text).name("matrices.cu")
}

/// Of every four warps, two have small whole numbers, one fractions, and one a few at the edges too.
fn element(ty: Type, warp: usize, random: &mut Random) -> u64 {
    let any = random.next();
    match warp % 4 {
        _ if ty.fraction.is_none() => operands::draw(ty, 0, random),
        0 | 1 => exactly(ty, (any % 15) as f64 - 7.),
        3 if any.is_multiple_of(32) => operands::draw(ty, 0, random),
        _ if ty.name == "tf32" => (any.cast_signed() as f32 * 2f32.powi(-61)).to_bits().into(),
        _ => exactly(ty, any.cast_signed() as f64 * 2f64.powi(-61)),
    }
}

fn check_product(
    it: &Instruction,
    warp: usize,
    input: &[u64],
    output: &[u64],
) -> Result<(), String> {
    let [d, a, b, c] = Matrix::all(it);
    for (row, column) in (0..d.rows * 8).map(|at| (at / 8, at % 8)) {
        let factors = (0..a.columns).map(|k| (a.get(input, row, k), b.get(input, k, column)));
        let (first, got) = (c.get(input, row, column), d.get(output, row, column));
        let sum = factors.clone().fold(first, |sum, (x, y)| x.mul_add(y, sum));
        let terms = factors.map(|(x, y)| x * y).chain([first]);
        let size: f64 = terms.filter(|it| it.is_finite()).map(f64::abs).sum();
        // PTX leaves open the order and the rounding of a sum of floats, and its subnormals.
        let (expected, error, largest) = match d.ty.name {
            "s32" if it.has("satfinite") => (d.ty.clamp(sum as i128) as f64, 0., f64::MAX),
            "s32" => (f64::from(sum as i64 as i32), 0., f64::MAX),
            _ if warp % 4 < 2 => (sum, 0., f64::MAX),
            "f64" => (sum, size * 1e-15, f64::MAX),
            "f16" => (sum, size * 1e-3 + 1e-7, 65000.),
            _ => (sum, size * 4e-6 + 1e-37, 3e38),
        };
        let agrees =
            (got - expected).abs() <= error || got == expected || got.is_nan() && expected.is_nan();
        if !agrees && size < largest {
            return Err(format!(
                "{}, warp {warp}: ({row}, {column}) is {got:e}, not {expected:e}",
                it.name
            ));
        }
    }
    Ok(())
}

#[test]
fn products_loads_and_stores_have_each_element_in_its_place() {
    let Some(library) = load(&source()) else {
        return;
    };
    let (mut random, mut wrong, per_warp) = (Random(2), Vec::new(), 32 * 4 * WORDS);
    for (index, it) in products().iter().enumerate() {
        let mut input = vec![0; WARPS * per_warp];
        for (warp, words) in input.chunks_mut(per_warp).enumerate() {
            for matrix in &Matrix::all(it)[1..] {
                for at in 0..matrix.rows * matrix.columns {
                    let (word, shift) = matrix.place(at / matrix.columns, at % matrix.columns);
                    words[word] |= element(matrix.ty, warp, &mut random) << shift;
                }
            }
        }
        let config = LaunchConfig::new(1, 32 * WARPS as u32);
        let output = run(
            &library,
            &format!("product{index}"),
            config,
            &input,
            input.len(),
        );
        let mut warps = input
            .chunks(per_warp)
            .zip(output.chunks(per_warp))
            .enumerate();
        wrong.extend(warps.find_map(|(warp, (x, y))| check_product(it, warp, x, y).err()));
    }
    for (index, it) in moves().iter().enumerate() {
        let mut input: Vec<_> = (0..512).map(|_| random.next() as u16).collect();
        let row_of = |lane: usize| (lane * 13 + index) % 32;
        input.extend((0..32).flat_map(|lane| [row_of(lane) as u16, 0, 0, 0, 0, 0, 0, 0]));
        let mut expected = input[..512].to_vec();
        for (matrix, row, column) in (0..64 * count(it)).map(|at| (at / 64, at / 8 % 8, at % 8)) {
            let (group, place) = if it.has("trans") {
                (column, row)
            } else {
                (row, column)
            };
            let held = 256 + 8 * (4 * group + place / 2) + 2 * matrix + place % 2;
            let stored = 8 * row_of(8 * matrix + row) + column;
            let (to, from) = if it.name.starts_with("ld") {
                (held, stored)
            } else {
                (stored, held)
            };
            expected[to] = input[from];
        }
        let output = run(
            &library,
            &format!("move{index}"),
            LaunchConfig::new(1, 32),
            &input,
            512,
        );
        wrong.extend((output != expected).then(|| it.name.clone()));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
