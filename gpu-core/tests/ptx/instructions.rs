//! Each instruction of `forms.txt` against the model, on random and edge operands.
//!
//! On an NVIDIA GPU this checks the model, and elsewhere the translation. `GPU_PTX_OPERANDS` is how
//! many sets of operands each gets.

use std::fmt::Write;

use gpu_core::{LaunchConfig, Source};

use crate::model::{self, Instruction, Type};
use crate::{Random, load, operands, run};

const IN_A_KERNEL: usize = 40;
const IN_A_SOURCE: usize = 8 * IN_A_KERNEL;

struct Form {
    it: Instruction,
    /// As `forms.txt` has them, with types for `T`, `S` and `W`.
    kinds: Vec<String>,
}

/// Each choice among the `{a,b}` of a pattern.
pub fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('{') else {
        return vec![pattern.to_owned()];
    };
    let (choices, after) = rest.split_once('}').unwrap();
    let each = choices.split(',').map(|it| format!("{before}{it}{after}"));
    each.flat_map(|pattern| expand(&pattern)).collect()
}

fn forms() -> Vec<Form> {
    let lines = include_str!("forms.txt").lines();
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let form = |line: String| {
        let (name, kinds) = line.split_once(' ').unwrap();
        let it = Instruction::new(name);
        let (first, last) = (it.first(), it.last());
        let kinds = (kinds.replace('T', first.name).replace('S', last.name))
            .replace('W', &format!("{}{}", &first.name[..1], 2 * first.bits));
        let kinds = kinds
            .replace("pred", "p")
            .split(' ')
            .map(String::from)
            .collect();
        Form { it, kinds }
    };
    lines.flat_map(expand).map(form).collect()
}

impl Form {
    /// The width of the register for an operand of this kind.
    fn bits(&self, kind: &str) -> u32 {
        match (kind, Type::named(kind)) {
            ("p", _) => 1,
            ("alike", _) => self.it.last().bits,
            (_, Some(ty)) if ty.bits > 8 => ty.bits,
            _ => 32,
        }
    }

    /// A statement that reads `x[0]` to `x[3]`, and writes `y[0]` and `y[1]`. The second is the
    /// second predicate, the carry flag, or what the address then holds.
    fn code(&self) -> String {
        let (mut before, mut after, mut names) = (String::new(), String::new(), Vec::new());
        for (index, kind) in self.kinds[0].split('|').filter(|&it| it != "-").enumerate() {
            let _ = match self.bits(kind) {
                1 => write!(before, ".reg .pred d{index}; ")
                    .and(write!(after, "selp.u64 %{index}, 1, 0, d{index}; ")),
                bits => write!(before, ".reg .b{bits} d{index}; ")
                    .and(write!(after, "cvt.u64.u{bits} %{index}, d{index}; ")),
            };
            names.push(format!("d{index}"));
        }
        let mut operands = Vec::from_iter((!names.is_empty()).then(|| names.join("|")));
        let space = if self.it.has("shared") {
            "shared"
        } else {
            "global"
        };
        for (index, kind) in self.kinds[1..].iter().enumerate() {
            let (plain, from) = (
                kind.trim_start_matches('!'),
                format!("[%2 + {}]", 8 * index),
            );
            let _ = match self.bits(plain) {
                _ if constant(kind).is_some() => Ok(()),
                _ if kind == "m" => write!(
                    before,
                    ".reg .b64 at; ld.u64 t, {from}; st.u64 [%3], t; cvta.to.{space}.u64 at, %3; "
                )
                .and(write!(after, "ld.u64 %1, [%3]; ")),
                1 => write!(
                    before,
                    ".reg .pred a{index}; ld.u64 t, {from}; setp.ne.u64 a{index}, t, 0; "
                ),
                bits => write!(
                    before,
                    ".reg .b{bits} a{index}; ld.b{bits} a{index}, {from}; "
                ),
            };
            operands.push(match &**kind {
                "m" if self.it.has(space) => "[at]".to_owned(),
                "m" => "[%3]".to_owned(),
                _ if constant(kind).is_some() => kind.clone(),
                _ => kind.replace(plain, &format!("a{index}")),
            });
        }
        if self.it.uses_carry() {
            before += ".reg .b32 c; ld.u32 c, [%2 + 24]; add.cc.u32 c, c, -1; ";
            after += "addc.u32 c, 0, 0; cvt.u64.u32 %1, c; ";
        }
        format!(
            "RUN(\"{before}{} {}; {after}\", {space})",
            self.it.name,
            operands.join(", ")
        )
    }

    /// Four for each thread.
    fn operands(&self, threads: usize, random: &mut Random) -> Vec<[u64; 4]> {
        let (mut all, mut common) = (vec![[0; 4]; threads], (0, 0));
        for (thread, set) in all.iter_mut().enumerate() {
            if thread % 32 == 0 {
                common = (random.next(), random.next() % 3);
            }
            set[3] = random.next() & 1;
            for (index, kind) in self.kinds[1..].iter().enumerate() {
                let (kind, any) = (kind.trim_start_matches('!'), random.next());
                let previous = set[index.saturating_sub(1)];
                set[index] = match kind {
                    "p" => any & 1,
                    "n" => [
                        any >> 32,
                        (any >> 8) % 300,
                        (any >> 8) % 34,
                        (any >> 8) % 66,
                    ][any as usize % 4],
                    "lane" => any % 32,
                    "step" => (any % 41).wrapping_sub(20),
                    "alike" => {
                        let bits = self.it.last().bits;
                        (common.0 ^ (any % (common.1 + 1)) << (bits - 1)) & u64::MAX >> (64 - bits)
                    }
                    "m" => {
                        let ty = self.it.last();
                        operands::draw(ty, any, random) | any & !ty.mask()
                    }
                    _ => constant(kind).unwrap_or_else(|| {
                        operands::draw(Type::named(kind).unwrap(), previous, random)
                    }),
                };
            }
        }
        all
    }
}

fn constant(kind: &str) -> Option<u64> {
    match kind.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => kind.parse::<i64>().ok().map(i64::cast_unsigned),
    }
}

fn source(number: usize, forms: &[Form]) -> Source {
    let mut text = String::from(
        "typedef unsigned long long word;
        #define RUN(code, space) { word first = 0, second = 0; \\
            asm volatile(\"{ .reg .b64 t;\" code \"}\" : \"+l\"(first), \"+l\"(second) \\
                : \"l\"(x), \"l\"(space) : \"memory\"); \\
            y[0] = first, y[1] = second, x += 4 * threads, y += 2 * threads; }
        #define START __shared__ word all[32]; \\
            const int thread = blockIdx.x * 32 + threadIdx.x, threads = gridDim.x * 32; \\
            x += 4 * thread, y += 2 * thread; \\
            word *const shared = all + threadIdx.x, *const global = (word*)x + 3;\n",
    );
    for (index, forms) in forms.chunks(IN_A_KERNEL).enumerate() {
        let lines: Vec<_> = forms.iter().map(Form::code).collect();
        let _ = writeln!(
            text,
            "extern \"C\" __global__ void k{index}(const word* x, word* y) {{ START\n{}\n}}",
            lines.join("\n")
        );
    }
    Source::new(text).name(format!("instructions_{number}.cu"))
}

pub fn sources() -> Vec<Source> {
    let forms = forms();
    let each = forms.chunks(IN_A_SOURCE).enumerate();
    each.map(|(number, forms)| source(number, forms)).collect()
}

/// What is wrong with each form of one source.
fn check(number: usize, forms: &[Form], threads: usize) -> Vec<String> {
    let (mut wrong, mut random) = (Vec::new(), Random(number as u64));
    let Some(library) = load(&source(number, forms)) else {
        return wrong;
    };
    for (index, forms) in forms.chunks(IN_A_KERNEL).enumerate() {
        let inputs: Vec<_> = (forms
            .iter()
            .flat_map(|it| it.operands(threads, &mut random)))
        .collect();
        let config = LaunchConfig::new(threads as u32 / 32, 32);
        let outputs = run(
            &library,
            &format!("k{index}"),
            config,
            inputs.as_flattened(),
            2 * inputs.len(),
        );
        let each = inputs
            .chunks(threads)
            .zip(outputs.as_chunks::<2>().0.chunks(threads));
        for (form, (inputs, outputs)) in forms.iter().zip(each) {
            let mut inputs = inputs.to_vec();
            for at in
                (0..4).filter(|at| form.kinds.get(at + 1).is_some_and(|it| it.starts_with('!')))
            {
                inputs.iter_mut().for_each(|set| set[at] ^= 1);
            }
            let mask = u64::MAX >> (64 - form.bits(form.kinds[0].split('|').next().unwrap()));
            let results = [
                form.kinds[0] != "-",
                form.kinds[0].contains('|') || form.kinds[1] == "m" || form.it.uses_carry(),
            ];
            let masks = [
                if results[0] { mask } else { 0 },
                if results[1] { u64::MAX } else { 0 },
            ];
            let errors = outputs.iter().enumerate().filter_map(|(thread, &got)| {
                let warp = &inputs[thread / 32 * 32..][..32];
                let expected = model::check(&form.it, warp, thread % 32, got, masks).err()?;
                Some(format!(
                    "{:x?} gives {got:x?}, not {expected}",
                    inputs[thread]
                ))
            });
            let errors: Vec<_> = errors.collect();
            if !errors.is_empty() {
                let some = errors[..errors.len().min(3)].join("\n    ");
                wrong.push(format!(
                    "{}, {} times:\n    {some}",
                    form.it.name,
                    errors.len()
                ));
            }
        }
    }
    wrong
}

#[test]
fn each_gives_the_models_bits_or_is_within_its_stated_error() {
    let threads = std::env::var("GPU_PTX_OPERANDS").map_or(256, |it| it.parse().unwrap());
    let forms = forms();
    let wrong: Vec<_> = std::thread::scope(|scope| {
        let each = forms.chunks(IN_A_SOURCE).enumerate();
        let running: Vec<_> = each
            .map(|(number, forms)| scope.spawn(move || check(number, forms, threads)))
            .collect();
        running
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    println!(
        "{} forms, with {threads} sets of operands each",
        forms.len()
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
