//! Reads the declarations of a PTX module.
//!
//! Text with a final NUL cannot make a driver read out of bounds, so whatever does not bear on a
//! signature is skipped here, and the driver reports faults in it with its own log.

mod body;
mod declaration;
mod early;
mod effects;
pub mod inline;
mod lexer;
mod program;
mod statement;

use std::borrow::Cow;

use declaration::{parse_shape, parse_type, skip_initialiser};
pub use effects::Effects;
use lexer::{Lexer, Token};
pub use program::Program;

use crate::error::error;
use crate::image::{Contents, Variety};
use crate::limits::{self, MAX_PARAM_BYTES, MAX_SYMBOLS};
use crate::names::is_made_by_compiler;
use crate::{GlobalInfo, KernelInfo, NvidiaArch, Param, ParamKind, Result, Target, text};

pub(crate) fn is_ptx(bytes: &[u8]) -> bool {
    // Only comments can come before `.version`.
    const LONGEST_PREAMBLE: usize = 16 << 20;
    let head = text::decode(&bytes[..bytes.len().min(LONGEST_PREAMBLE)]);
    Lexer::new(head.as_bytes()).next() == Token::Directive(".version")
}

/// The text as a driver takes it, without the final NUL.
pub(crate) fn normalise(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    let mut text = match text::decode(bytes) {
        Cow::Borrowed(text) if text.is_ascii() => Cow::Borrowed(text.as_bytes()),
        // The driver refuses anything but ASCII, even in a comment or a file name.
        text => (text.chars())
            .map(|c| match c {
                c if c.is_ascii() => c as u8,
                c if c.is_whitespace() || c == '\u{feff}' => b' ',
                _ => b'?',
            })
            .collect(),
    };
    let end = text
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1);
    match &mut text {
        Cow::Borrowed(text) => *text = &text[..end],
        Cow::Owned(text) => text.truncate(end),
    }
    if text.contains(&0) {
        let line = text::line_of(&text, text.iter().take_while(|&&byte| byte != 0).count());
        return Err(error!(
            InvalidImage,
            "line {line}: there is a NUL inside the text"
        ));
    }
    if text.contains(&b'\r') {
        let text = text.to_mut();
        for at in 0..text.len() {
            if text[at] == b'\r' && text.get(at + 1) != Some(&b'\n') {
                text[at] = b'\n';
            }
        }
    }
    Ok(text)
}

pub(crate) fn parse(text: &[u8]) -> Result<Contents> {
    let lexer = &mut Lexer::new(text);
    let version = version(lexer)?;
    let mut target = target(lexer)?;
    let (mut kernels, mut globals) = (Vec::new(), Vec::new());
    let mut previous = Token::End;
    loop {
        let token = lexer.next();
        let external = previous == Token::Directive(".extern");
        match token {
            Token::End => break,
            Token::Directive(".entry") => kernels.extend(entry(lexer)?),
            Token::Directive(".global" | ".const") if !external => variables(lexer, &mut globals)?,
            Token::Directive(".func" | ".global" | ".const" | ".shared") => {
                skip_declaration(lexer)?
            }
            Token::Directive(".target") => target = target.max(target_list(lexer)?),
            Token::Directive(".address_size") if lexer.integer()? != 64 => {
                return Err(error!(
                    Unsupported,
                    "only `.address_size 64` can run in a 64-bit process"
                ));
            }
            Token::Mark(b'{') => lexer.skip_block()?,
            Token::Mark(b'}') => return Err(lexer.error("this `}` closes nothing")),
            _ => {}
        }
        limits::check(kernels.len(), MAX_SYMBOLS, "kernels")?;
        previous = token;
    }
    Ok(Contents {
        target: Target::Nvidia(target),
        variety: Variety::Ptx { version },
        kernels,
        globals,
    })
}

fn version(lexer: &mut Lexer<'_>) -> Result<(u32, u32)> {
    let (directive, number) = (lexer.next(), lexer.next());
    if let (Token::Directive(".version"), Token::Number(number)) = (directive, number)
        && let Some((major, minor)) = number.split_once('.')
        && let (Ok(major), Ok(minor)) = (major.parse(), minor.parse())
    {
        return Ok((major, minor));
    }
    Err(lexer.expected("a version such as 8.0", number))
}

fn target(lexer: &mut Lexer<'_>) -> Result<NvidiaArch> {
    match lexer.next() {
        Token::Directive(".target") => target_list(lexer),
        found => Err(lexer.expected("`.target`", found)),
    }
}

/// Finds the architecture among options such as `debug`.
fn target_list(lexer: &mut Lexer<'_>) -> Result<NvidiaArch> {
    let mut arch = None;
    loop {
        arch = arch.or(NvidiaArch::parse(lexer.name()?));
        if !lexer.eat(b',') {
            return arch
                .ok_or_else(|| lexer.error("`.target` names no architecture such as sm_80"));
        }
    }
}

/// Reads a kernel, or gives `None` for a prototype.
fn entry(lexer: &mut Lexer<'_>) -> Result<Option<KernelInfo>> {
    let symbol = lexer.name()?;
    let params = if lexer.eat(b'(') {
        params(lexer)?
    } else {
        Vec::new()
    };
    let (mut max_threads, mut required_block) = (None, None);
    loop {
        match lexer.next() {
            Token::Directive(".maxntid") => {
                max_threads = Some(dimensions(lexer)?.into_iter().fold(1, u32::saturating_mul));
            }
            Token::Directive(".reqntid") => required_block = Some(dimensions(lexer)?),
            Token::Directive(".pragma") => skip_declaration(lexer)?,
            Token::Mark(b';') => return Ok(None),
            Token::Mark(b'{') => break,
            // Before a body, only a prototype with no semicolon meets the next declaration.
            found @ (Token::End | Token::Directive(".entry" | ".func")) => {
                return Err(lexer.expected("the kernel's body", found));
            }
            _ => {}
        }
    }
    lexer.skip_block()?;
    Ok(Some(
        KernelInfo::new(symbol, params).with_bounds(max_threads, required_block),
    ))
}

fn params(lexer: &mut Lexer<'_>) -> Result<Vec<Param>> {
    let (mut params, mut end) = (Vec::new(), 0u64);
    while !lexer.eat(b')') {
        if !params.is_empty() {
            lexer.expect(b',')?;
        }
        match lexer.next() {
            Token::Directive(".param") => {}
            found => return Err(lexer.expected("`.param`", found)),
        }
        let ty = parse_type(lexer)?;
        lexer.name()?;
        let shape = parse_shape(lexer)?;
        let size = ty.size.saturating_mul(shape.elements);
        if size == 0 || shape.is_open {
            return Err(lexer.error("a kernel parameter has no size"));
        }
        let offset = end.next_multiple_of(ty.align);
        end = offset.saturating_add(size);
        limits::check(end, MAX_PARAM_BYTES, "bytes of parameters")?;
        let kind = if shape.is_array {
            ParamKind::Unknown
        } else {
            ty.kind
        };
        params.push(Param::new(offset as usize, size as usize, kind));
    }
    Ok(params)
}

fn dimensions(lexer: &mut Lexer<'_>) -> Result<[u32; 3]> {
    let mut dimensions = [1; 3];
    for dimension in &mut dimensions {
        *dimension = u32::try_from(lexer.integer()?).unwrap_or(u32::MAX);
        if !lexer.eat(b',') {
            break;
        }
    }
    Ok(dimensions)
}

fn variables(lexer: &mut Lexer<'_>, globals: &mut Vec<GlobalInfo>) -> Result<()> {
    let ty = parse_type(lexer)?;
    loop {
        let symbol = lexer.name()?;
        // `name<8>` declares eight numbered variables, which only the module itself can use.
        if lexer.eat(b'<') {
            return skip_declaration(lexer);
        }
        let shape = parse_shape(lexer)?;
        let items = if lexer.eat(b'=') {
            skip_initialiser(lexer)?
        } else {
            0
        };
        let elements = shape
            .elements
            .saturating_mul(if shape.is_open { items } else { 1 });
        let size = ty
            .size
            .checked_mul(elements)
            .and_then(|size| isize::try_from(size).ok());
        let size = size.ok_or_else(|| lexer.error("the variable's size overflows"))?;
        if size > 0 && !is_made_by_compiler(symbol) {
            globals.push(GlobalInfo::new(symbol, size as usize));
            limits::check(globals.len(), MAX_SYMBOLS, "globals")?;
        }
        if !lexer.eat(b',') {
            return lexer.expect(b';');
        }
    }
}

/// Skips to the `;` or through the body that ends a declaration.
fn skip_declaration(lexer: &mut Lexer<'_>) -> Result<()> {
    loop {
        match lexer.peek() {
            Token::End => return Err(lexer.expected("`;` or a body", Token::End)),
            // Some compilers end a prototype with no semicolon.
            Token::Directive(".entry") => return Ok(()),
            _ => {}
        }
        match lexer.next() {
            Token::Mark(b';') => return Ok(()),
            Token::Mark(b'{') => return lexer.skip_block(),
            _ => {}
        }
    }
}
