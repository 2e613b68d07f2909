//! One array: a magic string, a version, a header, and the values.

use flate2::{Decompress, FlushDecompress};

use super::header::Header;
use crate::Format;
use crate::catalog::{Arrangement, Builder, dense_len};
use crate::codec::deflate;
use crate::fault::{Fault, Outcome};
use crate::formats::{FileFormat, Fit, Parser};
use crate::framing::zip::{Member, Packing};
use crate::limits::Limit;
use crate::model::DATA_ROLE;
use crate::source::{Input, Window};

pub(crate) const PARSER: Parser = Parser {
    format: FileFormat::Npy,
    extensions: &["npy"],
    sniff,
    parse,
};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The magic string, the version and the longest form of the header's length.
const PREAMBLE_LEN: u64 = 12;
const WHAT: &str = "the end of the npy header";
/// Enough deflated bytes for a code table and a usual header.
const INFLATE_STEP: u64 = 384;

fn sniff(head: &[u8], _: &Input) -> Fit {
    if head.starts_with(MAGIC) {
        Fit::Certain
    } else {
        Fit::No
    }
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let whole = Member::stored(input.extent(0, input.len()));
    match ArrayReader::new(input).add(None, &whole, builder) {
        Ok(end) if end < input.len() => {
            let rest = input.len() - end;
            builder.skip(
                "(rest of file)",
                format_args!("{rest} bytes follow the first array, and are not read"),
            )
        }
        Ok(_) => Ok(()),
        Err(fault) => builder.skip_if_unsupported(DATA_ROLE, fault),
    }
}

/// Reads the headers of arrays, and keeps its buffers from one to the next.
pub(super) struct ArrayReader<'a> {
    input: &'a Input<'a>,
    pub(super) window: Window<'a>,
    inflater: Option<Decompress>,
    inflated: Vec<u8>,
}

impl<'a> ArrayReader<'a> {
    pub(super) fn new(input: &'a Input<'a>) -> Self {
        Self {
            input,
            window: Window::new(input),
            inflater: None,
            inflated: Vec::new(),
        }
    }

    /// Adds the array that `member` holds. Returns where in the member it ends.
    /// Only an archive gives its arrays names.
    pub(super) fn add(
        &mut self,
        name: Option<&str>,
        member: &Member,
        builder: &mut Builder,
    ) -> Outcome<u64> {
        let mut recipe = member.recipe()?;
        let preamble = self.start_of(member, member.len.min(PREAMBLE_LEN), true)?;
        let (text_start, text_len) = match preamble.strip_prefix(MAGIC) {
            None => return Err(Fault::unsupported("it is not a numpy array")),
            Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
            Some(&[2 | 3, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d])),
            Some([] | [1..=3, ..]) => return Err(Fault::truncated(WHAT)),
            Some([major, ..]) => {
                return Err(Fault::unsupported(format_args!(
                    "npy version {major} is unknown"
                )));
            }
        };
        recipe.start = text_start as u64 + u64::from(text_len);
        if recipe.start > member.len {
            return Err(Fault::truncated(WHAT));
        }
        builder.limits.check(Limit::HeaderBytes, recipe.start)?;
        let header = self.start_of(member, recipe.start, false)?;
        if let Some(crc) = (builder.member_crcs.last_mut()).filter(|it| it.extent == member.extent)
        {
            crc.pass_over(header);
        }
        let text = &header[text_start..];
        let Header {
            element,
            big_endian,
            fortran_order,
            shape,
        } = Header::parse(text, &builder.limits)?;
        let Some(element) = element else {
            return self.add_objects(name, member, recipe.start, builder);
        };
        let end = recipe
            .start
            .saturating_add(dense_len(&Format::Dense, &shape, element)?);
        if end > member.len {
            return Err(Fault::truncated("the end of the array"));
        }
        // No load passes over an empty array, and damage to its shape may be what has emptied it.
        if end == recipe.start && member.packing == Packing::Stored {
            member.check_crc(
                member
                    .stored_bytes(self.input)?
                    .section(0, member.len, WHAT)?,
            )?;
        }
        recipe.fixups.big_endian = big_endian;
        if fortran_order {
            recipe.arrangement = Arrangement::column_major(&shape);
        }
        builder.add_with_recipe(
            name.unwrap_or(DATA_ROLE),
            &shape,
            element,
            member.extent,
            recipe,
        )?;
        Ok(end)
    }

    /// An array of objects is a pickle, from `start` on.
    #[cfg(feature = "pickle")]
    fn add_objects(
        &self,
        name: Option<&str>,
        member: &Member,
        start: u64,
        builder: &mut Builder,
    ) -> Outcome<u64> {
        let file = member.open(self.input, builder)?;
        crate::formats::pickled::plain::add_pickle(&file, start, name, builder)
    }

    #[cfg(not(feature = "pickle"))]
    fn add_objects(&self, _: Option<&str>, _: &Member, _: u64, _: &mut Builder) -> Outcome<u64> {
        Err(Fault::unsupported(
            "the array holds Python objects, which need the `pickle` feature",
        ))
    }

    /// The first `len` bytes of a member. Unless `fresh`, this goes on from the previous call.
    fn start_of(&mut self, member: &Member, len: u64, fresh: bool) -> Outcome<&[u8]> {
        let (extent, len) = (member.extent, len as usize);
        let offset = self.input.offset_of(extent);
        if member.packing == Packing::Stored {
            return self.window.get(offset, len, WHAT);
        }
        let inflater = self.inflater.get_or_insert_with(|| Decompress::new(false));
        if fresh {
            inflater.reset(false);
            self.inflated.clear();
        }
        // The buffer grows with what the stream really gives, not with what its header claims.
        while self.inflated.len() < len {
            let (read, written) = (inflater.total_in(), self.inflated.len());
            let step = (extent.len - read).min(INFLATE_STEP) as usize;
            let input = self.window.get(offset + read, step, WHAT)?;
            self.inflated.resize(len.min(written + 4096), 0);
            inflater
                .decompress(input, &mut self.inflated[written..], FlushDecompress::None)
                .map_err(deflate::damaged)?;
            self.inflated.truncate(inflater.total_out() as usize);
            if (inflater.total_in(), self.inflated.len()) == (read, written) {
                return Err(deflate::damaged("it stops short"));
            }
        }
        Ok(&self.inflated[..len])
    }
}
