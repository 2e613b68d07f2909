#![no_main]

use std::io::Cursor;

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::{Checkpoint, FileFormat, Reader, SaveOptions, State};

// The input is the text of a tree, which is stored beside three tensors that it may name.
fuzz_target!(|text: &str| -> Corpus {
    let mut model = Checkpoint::new();
    for name in ["a", "a.b", "model.w"] {
        model.add(name, &[2], &[1u8, 2]);
    }
    model.set_attribute(State::KEY, text);
    let mut file = Vec::new();
    if SaveOptions::new().save_to(&model, &mut file).is_err() {
        return Corpus::Keep;
    }
    Reader::new(Cursor::new(&file)).expect("what is written opens");
    ztensor_fuzz::stream(&file, &[FileFormat::Zt])
});
