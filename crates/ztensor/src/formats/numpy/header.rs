//! The header of a `.npy` file: a Python dict, as text.

use crate::fault::{Fault, Outcome};
use crate::framing::dtype_code;
use crate::limits::{Limit, Limits};
use crate::{ElementType, Shape};

pub(super) struct Header {
    /// `None` for Python objects.
    pub(super) element: Option<ElementType>,
    pub(super) big_endian: bool,
    pub(super) fortran_order: bool,
    pub(super) shape: Shape,
}

impl Header {
    pub(super) fn parse(text: &[u8], limits: &Limits) -> Outcome<Self> {
        let mut text = Literal(text);
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        text.expect(b"{")?;
        while !text.accept(b"}") {
            let key = text.string()?;
            text.expect(b":")?;
            match key {
                b"descr" if text.accept(b"[") || text.accept(b"(") => {
                    return Err(Fault::unsupported("the array holds records"));
                }
                b"descr" => descr = Some(text.string()?),
                b"fortran_order" => fortran_order = Some(text.boolean()?),
                b"shape" => shape = Some(text.shape(limits)?),
                _ => return Err(damaged("it has an unknown key")),
            }
            text.separator(b"}")?;
        }
        let (Some(descr), Some(fortran_order), Some(shape)) = (descr, fortran_order, shape) else {
            return Err(damaged("it lacks `descr`, `fortran_order` or `shape`"));
        };
        let code = match descr {
            [b'<' | b'>' | b'|' | b'=', code @ ..] => code,
            code => code,
        };
        let element = (!code.starts_with(b"O"))
            .then(|| dtype_code::element_type(code))
            .transpose()?;
        Ok(Self {
            element,
            big_endian: descr.starts_with(b">"),
            fortran_order,
            shape,
        })
    }
}

/// The text that is still to be read.
struct Literal<'a>(&'a [u8]);

impl<'a> Literal<'a> {
    fn accept(&mut self, token: &[u8]) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0
            .strip_prefix(token)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn expect(&mut self, token: &[u8]) -> Outcome<()> {
        if self.accept(token) {
            return Ok(());
        }
        Err(damaged(format_args!(
            "`{}` is missing",
            token.escape_ascii()
        )))
    }

    /// A comma, which the last item before `close` may lack.
    fn separator(&mut self, close: &[u8]) -> Outcome<()> {
        if self.0.trim_ascii_start().starts_with(close) {
            Ok(())
        } else {
            self.expect(b",")
        }
    }

    fn string(&mut self) -> Outcome<&'a [u8]> {
        // Python 2 marks unicode strings.
        self.accept(b"u");
        if let [quote @ (b'\'' | b'"'), rest @ ..] = self.0
            && let Some(len) = rest.iter().position(|byte| byte == quote)
        {
            self.0 = &rest[len + 1..];
            return Ok(&rest[..len]);
        }
        Err(damaged("a string is missing"))
    }

    fn boolean(&mut self) -> Outcome<bool> {
        if self.accept(b"True") {
            Ok(true)
        } else {
            self.expect(b"False").map(|()| false)
        }
    }

    fn shape(&mut self, limits: &Limits) -> Outcome<Shape> {
        let mut shape = Shape::default();
        self.expect(b"(")?;
        while !self.accept(b")") {
            let (digits, rest) = self.0.split_at(
                self.0
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit())
                    .count(),
            );
            let dimension = str::from_utf8(digits)
                .ok()
                .and_then(|digits| digits.parse().ok());
            shape.push(dimension.ok_or_else(|| damaged("a dimension is not a count"))?);
            limits.check(Limit::Rank, shape.len() as u64)?;
            self.0 = rest;
            // Python 2 marks long integers.
            self.accept(b"L");
            self.separator(b")")?;
        }
        Ok(shape)
    }
}

fn damaged(problem: impl std::fmt::Display) -> Fault {
    Fault::malformed(format_args!("the npy header is damaged: {problem}"))
}
