//! The block-quantized types of ggml.

/// ggml's type number, our name, elements per block, bytes per block.
///
/// The sizes are those of the structs in `ggml-common.h`. Python's `gguf` package differs.
const TYPES: &[(u32, &str, u64, u64)] = &[
    (2, "gguf.q4_0", 32, 18),
    (3, "gguf.q4_1", 32, 20),
    (6, "gguf.q5_0", 32, 22),
    (7, "gguf.q5_1", 32, 24),
    (8, "gguf.q8_0", 32, 34),
    (9, "gguf.q8_1", 32, 36),
    (10, "gguf.q2_k", 256, 84),
    (11, "gguf.q3_k", 256, 110),
    (12, "gguf.q4_k", 256, 144),
    (13, "gguf.q5_k", 256, 176),
    (14, "gguf.q6_k", 256, 210),
    (15, "gguf.q8_k", 256, 292),
    (16, "gguf.iq2_xxs", 256, 66),
    (17, "gguf.iq2_xs", 256, 74),
    (18, "gguf.iq3_xxs", 256, 98),
    (19, "gguf.iq1_s", 256, 50),
    (20, "gguf.iq4_nl", 32, 18),
    (21, "gguf.iq3_s", 256, 110),
    (22, "gguf.iq2_s", 256, 82),
    (23, "gguf.iq4_xs", 256, 136),
    (29, "gguf.iq1_m", 256, 56),
    (34, "gguf.tq1_0", 256, 54),
    (35, "gguf.tq2_0", 256, 66),
    (39, "gguf.mxfp4", 32, 17),
    (40, "gguf.nvfp4", 64, 36),
    (41, "gguf.q1_0", 128, 18),
    (42, "gguf.q2_0", 64, 18),
];

/// A block-quantized ggml type, such as `gguf.q4_k`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GgmlType(u8);

impl GgmlType {
    /// The type with this number in a GGUF file, if it is a quantized one.
    pub fn from_id(id: u32) -> Option<Self> {
        TYPES
            .iter()
            .position(|entry| entry.0 == id)
            .map(|index| Self(index as u8))
    }

    /// The inverse of [`as_str`](Self::as_str).
    pub fn from_name(name: &str) -> Option<Self> {
        TYPES
            .iter()
            .position(|entry| entry.1 == name)
            .map(|index| Self(index as u8))
    }

    /// The type's number in a GGUF file.
    pub fn id(self) -> u32 {
        TYPES[usize::from(self.0)].0
    }

    /// The name, with its `gguf.` prefix.
    pub fn as_str(self) -> &'static str {
        TYPES[usize::from(self.0)].1
    }

    /// Elements in one block.
    pub fn block_elements(self) -> u64 {
        TYPES[usize::from(self.0)].2
    }

    /// Bytes in one block.
    pub fn block_bytes(self) -> u64 {
        TYPES[usize::from(self.0)].3
    }

    /// Bytes that `count` elements take, or `None` unless they fill whole blocks.
    pub fn byte_len(self, count: u64) -> Option<u64> {
        let whole = count.is_multiple_of(self.block_elements());
        (count / self.block_elements())
            .checked_mul(self.block_bytes())
            .filter(|_| whole)
    }
}

impl std::fmt::Debug for GgmlType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}
