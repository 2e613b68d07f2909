//! The line of code that a row shows. Tests compile and run each one.

#[cfg(test)]
use std::{error::Error, ops::Range, path::Path};

/// What a line of code has to do. Besides `path`, it may name the inputs that are listed here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// Of `tensors`: the name, shape and `f32` values of each.
    Write,
    Load,
    /// A load of `names`.
    Select,
    Views,
    /// The `rows` of the matrix `name`, as a data loader takes them.
    Rows,
    /// An owned copy of the `rows` and `columns` of the matrix `name`.
    Slice,
}

pub struct Call {
    pub code: String,
    #[cfg(test)]
    pub run: Option<Compiled>,
}

#[cfg(test)]
type Compiled = fn(Inputs) -> Result<(), Box<dyn Error>>;

#[cfg(test)]
pub struct Inputs<'a> {
    pub path: &'a Path,
    pub tensors: &'a [(String, Vec<u64>, Vec<f32>)],
    pub names: &'a [&'a str],
    pub name: &'a str,
    pub rows: Range<u64>,
    pub columns: Range<u64>,
}

impl Call {
    /// For work that is too long for one line.
    pub fn comment(text: &str) -> Self {
        Self {
            code: format!("/* {text} */"),
            #[cfg(test)]
            run: None,
        }
    }

    /// Changes a setting in the code, such as a level of compression.
    pub fn replacing(mut self, setting: &str, with: &str) -> Self {
        self.code = self.code.replace(setting, with);
        self
    }

    pub fn remark(mut self, text: &str) -> Self {
        self.code += &format!(" /* {text} */");
        self
    }
}

/// Makes a [`Call`] of some statements, which follow the inputs that they name.
macro_rules! call {
    (|$($input:ident),*| $($code:tt)*) => {
        $crate::worker::Call {
            code: Vec::from_iter(stringify!($($code)*).split_whitespace())
                .join(" ")
                .replace(" .", "."),
            #[cfg(test)]
            #[allow(unused, unsafe_code, clippy::undocumented_unsafe_blocks)]
            #[allow(clippy::needless_borrows_for_generic_args, reason = "`path` may be owned")]
            run: Some(|$crate::worker::Inputs { $($input,)* .. }| {
                $($code)*
                Ok(())
            }),
        }
    };
}
pub(crate) use call;
