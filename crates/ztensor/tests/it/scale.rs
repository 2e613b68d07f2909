//! Very large tensors, and very many of them, within the default limits.

use ztensor::{Reader, Writer};

use crate::craft::{self, Sparse};

#[test]
fn a_tensor_of_five_gibibytes_is_ordinary() {
    let rows = 5 << 27;
    let data = Sparse::zeros((5 << 30) - 8).then("last row");
    for (name, file) in craft::matrix_files(rows, 2, &data) {
        let mut last = [0; 8];
        Reader::new(file)
            .unwrap()
            .read_rows_into("data", rows - 1..rows, &mut last)
            .unwrap();
        assert_eq!(&last, b"last row", "{name}");
    }
}

#[test]
fn an_archive_may_have_more_members_than_16_bits_can_count() {
    let reader = Reader::new(npz(66_000)).unwrap();
    assert_eq!(reader.tensors().len(), 66_000);
    assert_eq!(reader.read_as::<u32>("65999").unwrap(), [65_999]);
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn half_a_million_tensors_are_ordinary() {
    for file in [zt, safetensors, npz, torch, gguf, onnx] {
        expect_numbered(file(500_000), 500_000);
    }
}

/// Each function below makes `count` tensors of four bytes, which are the number that names it.
fn expect_numbered(file: Sparse, count: u32) {
    let reader = Reader::new(file).unwrap();
    assert_eq!(reader.tensors().len(), count as usize);
    for number in [0, count / 2, count - 1] {
        let bytes = reader.read_data(&number.to_string()).unwrap();
        assert_eq!(bytes, number.to_le_bytes());
    }
}

fn values(count: u32) -> Vec<u8> {
    (0..count).flat_map(u32::to_le_bytes).collect()
}

fn zt(count: u32) -> Sparse {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file).unwrap();
    for number in 0..count {
        writer
            .add(&number.to_string(), &[1], &[f32::from_bits(number)])
            .unwrap();
    }
    writer.finish().unwrap();
    Sparse::of(file)
}

fn safetensors(count: u32) -> Sparse {
    let entry = |number| {
        let offsets = [4 * number, 4 * number + 4];
        format!(r#""{number}":{{"dtype":"F32","shape":[1],"data_offsets":{offsets:?}}}"#)
    };
    let json = format!("{{{}}}", Vec::from_iter((0..count).map(entry)).join(","));
    Sparse::of((json.len() as u64).to_le_bytes())
        .then(json)
        .then(values(count))
}

fn npz(count: u32) -> Sparse {
    let header = "{'descr':'<u4','fortran_order':False,'shape':()}";
    craft::zip((0..count).map(|number| {
        let array = craft::npy(header, &Sparse::of(number.to_le_bytes()));
        (format!("{number}.npy"), array)
    }))
}

fn torch(count: u32) -> Sparse {
    let mut dict = b"}".to_vec();
    for number in 0..count {
        dict.extend(craft::text(&number.to_string()));
        dict.extend(craft::tensor(count.into(), number.into(), &[1], &[1]));
        dict.push(b's');
    }
    craft::torch(&dict, Sparse::of(values(count)))
}

fn gguf(count: u32) -> Sparse {
    const ALIGNMENT: usize = 32;
    let mut file = [
        &b"GGUF\x03\0\0\0"[..],
        &u64::from(count).to_le_bytes(),
        &[0; 8],
    ]
    .concat();
    for number in 0..u64::from(count) {
        let name = number.to_string();
        file.extend((name.len() as u64).to_le_bytes());
        file.extend(name.as_bytes());
        // One dimension of 1, and the type f32.
        file.extend(b"\x01\0\0\0\x01\0\0\0\0\0\0\0\0\0\0\0");
        file.extend((number * ALIGNMENT as u64).to_le_bytes());
    }
    for number in 0..count {
        file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
        file.extend(number.to_le_bytes());
    }
    Sparse::of(file)
}

fn onnx(count: u32) -> Sparse {
    fn field(number: u8, payload: &[u8]) -> Vec<u8> {
        let (mut bytes, mut len) = (vec![number << 3 | 2], payload.len());
        while len >= 0x80 {
            bytes.push(len as u8 | 0x80);
            len >>= 7;
        }
        [&bytes, &[len as u8][..], payload].concat()
    }
    let initializer = |number: u32| {
        let (name, data) = (
            field(8, number.to_string().as_bytes()),
            field(9, &number.to_le_bytes()),
        );
        field(5, &[b"\x10\x01", &name[..], &data].concat())
    };
    let graph = Vec::from_iter((0..count).flat_map(initializer));
    Sparse::of(b"\x08\x09").then(field(7, &graph))
}
