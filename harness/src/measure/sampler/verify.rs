//! Comparing what a worker delivered with what it should have.

use std::collections::HashMap;
use std::slice::from_ref;

use crate::model::{Digest, RealType};

/// By tensor name: its real type, and the shape of the bytes that store it.
pub(super) type RealTypes = HashMap<String, (RealType, Vec<u64>)>;

/// Checks that `delivered` is exactly `expected`, in any order, or names the first difference.
/// A tensor may come with its real type, or as the bytes that store it.
pub(super) fn verify(
    expected: &[Digest],
    delivered: &[Digest],
    real: &RealTypes,
) -> Result<(), String> {
    let mut awaited: HashMap<&str, &Digest> = (expected.iter())
        .map(|digest| (digest.name.as_str(), digest))
        .collect();
    for got in delivered {
        let name = &got.name;
        let Some(want) = awaited.remove(name.as_str()) else {
            return Err(format!("tensor `{name}` was not asked for, or came twice"));
        };
        let real = real.get(name).filter(|(real, _)| real.dtype == got.dtype);
        let is_whole = |(real, _): &&(RealType, _)| real.shape == got.shape;
        let stored_shape = real
            .filter(is_whole)
            .map_or(&got.shape, |(_, stored)| stored);
        let (what, got, want) = if got.dtype != want.dtype && real.is_none() {
            ("dtype", got.dtype.clone(), want.dtype.clone())
        } else if *stored_shape != want.shape {
            (
                "shape",
                format!("{:?}", got.shape),
                format!("{:?}", want.shape),
            )
        } else if got.crc32 != want.crc32 {
            (
                "bytes",
                format!("CRC-32 {:08x}", got.crc32),
                format!("{:08x}", want.crc32),
            )
        } else {
            continue;
        };
        return Err(format!(
            "wrong {what} in tensor `{name}`: {got} instead of {want}"
        ));
    }
    match awaited.keys().min() {
        Some(name) => Err(format!(
            "{} of {} tensors are missing, such as `{name}`",
            awaited.len(),
            expected.len()
        )),
        None => Ok(()),
    }
}

/// Checks a model's `parameters` against the tensors that its checkpoint has `stored`. Some go by
/// other names in the model, and not every tensor becomes a parameter.
pub(super) fn verify_parameters(stored: &[Digest], parameters: &[Digest]) -> Result<(), String> {
    let by_name = HashMap::<_, _>::from_iter(stored.iter().map(|it| (&it.name, it)));
    for got in parameters {
        let is_equal =
            |it: &Digest| (it.crc32, &it.shape, &it.dtype) == (got.crc32, &got.shape, &got.dtype);
        match by_name.get(&got.name) {
            Some(&want) => verify(from_ref(want), from_ref(got), &RealTypes::new())?,
            None if stored.iter().any(is_equal) => {}
            None => {
                return Err(format!(
                    "the parameter `{}` equals no tensor of the checkpoint",
                    got.name
                ));
            }
        }
    }
    match parameters.is_empty() {
        true => Err("the model has no parameters".into()),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(name: &str, dtype: &str, shape: &[u64], crc32: u32) -> Digest {
        Digest {
            name: name.into(),
            dtype: dtype.into(),
            shape: shape.into(),
            crc32,
        }
    }

    fn verify(expected: &[Digest], delivered: &[Digest]) -> Result<(), String> {
        let blocks = RealType {
            dtype: "gguf.q8_0".into(),
            shape: vec![2, 32],
        };
        super::verify(
            expected,
            delivered,
            &[("q".to_owned(), (blocks, vec![2, 34]))].into(),
        )
    }

    #[test]
    fn a_parameter_is_known_by_its_name_or_else_by_its_values() {
        let stored = [digest("a", "f32", &[2], 1), digest("b", "f32", &[2], 2)];
        let is_right =
            |name, crc32| verify_parameters(&stored, &[digest(name, "f32", &[2], crc32)]).is_ok();
        assert!(is_right("a", 1) && is_right("renamed", 2));
        assert!(!is_right("a", 2) && !is_right("renamed", 3));
        assert!(verify_parameters(&stored, &[]).is_err());
    }

    #[test]
    fn quantized_blocks_may_come_with_their_type_or_as_bytes() {
        let expected = [digest("q", "u8", &[2, 34], 1)];
        let is_right =
            |dtype, shape: &[u64]| verify(&expected, &[digest("q", dtype, shape, 1)]).is_ok();
        assert!(is_right("u8", &[2, 34]) && is_right("gguf.q8_0", &[2, 32]));
        assert!(!is_right("u8", &[2, 32]) && !is_right("gguf.q4_0", &[2, 32]));
        assert!(!is_right("gguf.q8_0", &[32, 2]));
    }

    #[test]
    fn every_kind_of_difference_is_named() {
        let (a, b) = (digest("a", "f32", &[2, 3], 1), digest("b", "i8", &[], 2));
        let expected = [a.clone(), b.clone()];
        assert_eq!(verify(&expected, &[b.clone(), a.clone()]), Ok(()));
        assert_eq!(
            verify(&expected, &[a]).unwrap_err(),
            "1 of 2 tensors are missing, such as `b`"
        );
        for (second, message) in [
            (
                digest("a", "i32", &[2, 3], 1),
                "wrong dtype in tensor `a`: i32 instead of f32",
            ),
            (
                digest("a", "f32", &[3, 2], 1),
                "wrong shape in tensor `a`: [3, 2] instead of [2, 3]",
            ),
            (
                digest("a", "f32", &[2, 3], 9),
                "wrong bytes in tensor `a`: CRC-32 00000009 instead of 00000001",
            ),
            (
                digest("c", "f32", &[2, 3], 1),
                "tensor `c` was not asked for, or came twice",
            ),
            (b.clone(), "tensor `b` was not asked for, or came twice"),
        ] {
            assert_eq!(
                verify(&expected, &[b.clone(), second]).unwrap_err(),
                message
            );
        }
    }
}
