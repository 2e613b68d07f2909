//! Writes by hand the files that are too large or too strange to be fixtures.

use std::io::{self, Read, Seek, SeekFrom};

/// A file in memory that may have long runs of zeros, which take no room.
#[derive(Clone, Default)]
pub struct Sparse {
    pieces: Vec<(u64, Vec<u8>)>,
    len: u64,
    position: u64,
}

impl Sparse {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::default().then(bytes)
    }

    pub fn zeros(len: u64) -> Self {
        Self {
            len,
            ..Self::default()
        }
    }

    pub fn then(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        match self.pieces.last_mut() {
            Some((start, last)) if *start + last.len() as u64 == self.len => {
                last.extend_from_slice(bytes)
            }
            _ => self.pieces.push((self.len, bytes.to_vec())),
        }
        self.len += bytes.len() as u64;
        self
    }

    pub fn into_bytes(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len as usize];
        for (start, piece) in self.pieces {
            bytes[start as usize..][..piece.len()].copy_from_slice(&piece);
        }
        bytes
    }

    pub fn join(mut self, other: &Self) -> Self {
        let base = self.len;
        for (start, bytes) in &other.pieces {
            self.len = base + start;
            self = self.then(bytes);
        }
        Self {
            len: base + other.len,
            ..self
        }
    }
}

impl Read for Sparse {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.position.min(self.len);
        let end = self.len.min(start + buffer.len() as u64);
        buffer.fill(0);
        for (offset, bytes) in &self.pieces {
            let (from, to) = (start.max(*offset), end.min(offset + bytes.len() as u64));
            if from < to {
                buffer[(from - start) as usize..(to - start) as usize]
                    .copy_from_slice(&bytes[(from - offset) as usize..(to - offset) as usize]);
            }
        }
        self.position = end;
        Ok((end - start) as usize)
    }
}

impl Seek for Sparse {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::End(delta) => self.len.saturating_add_signed(delta),
            SeekFrom::Current(delta) => self.position.saturating_add_signed(delta),
        };
        Ok(self.position)
    }
}

/// A zip64 archive of stored members, without checksums.
pub fn zip(members: impl IntoIterator<Item = (String, Sparse)>) -> Sparse {
    let (mut file, mut directory, mut count) = (Sparse::default(), Vec::new(), 0u64);
    for (name, data) in members {
        let name_len = (name.len() as u16).to_le_bytes();
        let (len, offset) = (data.len.to_le_bytes(), file.len.to_le_bytes());
        file = file
            .then(b"PK\x03\x04")
            .then([0; 22])
            .then(name_len)
            .then([0; 2])
            .then(&name)
            .join(&data);
        let record: [&[u8]; 12] = [
            b"PK\x01\x02",
            &[0; 16],
            &[0xFF; 8],
            &name_len,
            &[28, 0],
            &[0; 10],
            &[0xFF; 4],
            name.as_bytes(),
            &[1, 0, 24, 0],
            &len,
            &len,
            &offset,
        ];
        record
            .iter()
            .for_each(|field| directory.extend_from_slice(field));
        count += 1;
    }
    let (start, len) = (file.len, directory.len() as u64);
    let totals = [count, count, len, start].map(u64::to_le_bytes).concat();
    let file = file
        .then(directory)
        .then(b"PK\x06\x06")
        .then(44u64.to_le_bytes())
        .then([0; 12])
        .then(totals);
    let file = file
        .then(b"PK\x06\x07\0\0\0\0")
        .then((start + len).to_le_bytes())
        .then([1, 0, 0, 0]);
    file.then(b"PK\x05\x06\0\0\0\0")
        .then([0xFF; 12])
        .then([0; 2])
}

pub fn npy(header: &str, data: &Sparse) -> Sparse {
    Sparse::of(b"\x93NUMPY\x01\0")
        .then((header.len() as u16).to_le_bytes())
        .then(header)
        .join(data)
}

/// The instructions that push a string.
pub fn text(text: &str) -> Vec<u8> {
    [
        b"X",
        &(text.len() as u32).to_le_bytes()[..],
        text.as_bytes(),
    ]
    .concat()
}

fn int(value: u64) -> Vec<u8> {
    [&b"\x8A\x08"[..], &value.to_le_bytes()].concat()
}

fn ints(values: &[u64]) -> Vec<u8> {
    [
        b"(".to_vec(),
        values.iter().flat_map(|&value| int(value)).collect(),
        b"t".to_vec(),
    ]
    .concat()
}

/// The instructions that push an f32 tensor over the storage `0`, of `count` elements.
pub fn tensor(count: u64, offset: u64, shape: &[u64], strides: &[u64]) -> Vec<u8> {
    let storage = [
        &b"("[..],
        &text("storage"),
        b"ctorch\nFloatStorage\n",
        &text("0"),
        b"N",
        &int(count),
        b"tQ",
    ];
    let call = [
        &b"ctorch._utils\n_rebuild_tensor_v2\n("[..],
        &storage.concat(),
        &int(offset),
        &ints(shape),
        &ints(strides),
        b"\x89NtR",
    ];
    call.concat()
}

/// A torch archive whose pickle has these instructions, and one storage.
pub fn torch(instructions: &[u8], storage: Sparse) -> Sparse {
    let pickle = Sparse::of(b"\x80\x02").then(instructions).then(".");
    zip([
        ("m/data.pkl".to_owned(), pickle),
        ("m/data/0".to_owned(), storage),
    ])
}

/// As [`torch`], but with deflated members and their checksums.
pub fn deflated_torch(instructions: &[u8], storage: &[u8]) -> Vec<u8> {
    let pickle = [b"\x80\x02", instructions, b"."].concat();
    let mut file = Vec::new();
    let mut archive = rawzip::ZipArchiveWriter::new(&mut file);
    for (name, bytes) in [("m/data.pkl", &pickle[..]), ("m/data/0", storage)] {
        let entry = archive
            .new_file(name)
            .compression_method(rawzip::CompressionMethod::DEFLATE);
        let (mut entry, config) = entry.start().unwrap();
        let mut data = config.wrap(flate2::write::DeflateEncoder::new(
            &mut entry,
            flate2::Compression::none(),
        ));
        io::Write::write_all(&mut data, bytes).unwrap();
        let (encoder, summary) = data.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(summary).unwrap();
    }
    archive.finish().unwrap();
    file
}

/// One f32 matrix named `data` in each layout, by file name.
pub fn matrix_files(rows: u64, columns: u64, data: &Sparse) -> Vec<(&'static str, Sparse)> {
    let header =
        format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {columns})}}");
    let array = npy(&header, data);
    let view = tensor(rows * columns, 0, &[rows, columns], &[columns, 1]);
    let legacy =
        Sparse::of(b"\x80\x02\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.M\xE9\x03.}.").then(
            [
                &view[..],
                b".]",
                &text("0"),
                b"a.",
                &(rows * columns).to_le_bytes(),
            ]
            .concat(),
        );
    let dtype = [
        &b"cnumpy\ndtype\n"[..],
        &text("f4"),
        b"\x85RK\x03",
        &text("<"),
        b"\x86b",
    ]
    .concat();
    let pickle = Sparse::of(b"\x80\x05cnumpy._core.numeric\n_frombuffer\n(\x96")
        .then(data.len.to_le_bytes())
        .join(data)
        .then([&dtype[..], &ints(&[rows, columns]), &text("C"), b"tR."].concat());
    let json = format!(
        r#"{{"data":{{"dtype":"F32","shape":[{rows},{columns}],"data_offsets":[0,{}]}}}}"#,
        data.len
    );
    vec![
        ("m.npz", zip([("data.npy".to_owned(), array.clone())])),
        ("m.npy", array),
        ("m.pt", torch(&view, data.clone())),
        ("m.pth", legacy.join(data)),
        ("m.pkl", pickle),
        (
            "m.safetensors",
            Sparse::of((json.len() as u64).to_le_bytes())
                .then(json)
                .join(data),
        ),
    ]
}
