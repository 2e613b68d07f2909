#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

const STAGE_2: &str = "zero/stage2_bf16/global_step1";
const STAGE_3: &str = "zero/stage3_bf16/global_step1";
const OPTIMIZER: &str = "bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt";

/// Each with a key that marks its file.
static FOLDERS: [(&str, Folder); 4] = [
    ("fp32_flat_groups", Folder::new(STAGE_3, OPTIMIZER)),
    ("single_partition", Folder::new(STAGE_2, OPTIMIZER)),
    (
        "buffer_names",
        Folder::new(STAGE_2, "mp_rank_00_model_states.pt"),
    ),
    (
        "buffer_names",
        Folder::new(STAGE_3, "zero_pp_rank_0_mp_rank_00_model_states.pt"),
    ),
];

fuzz_target!(|data: &[u8]| -> Corpus {
    let text = String::from_utf8_lossy(data);
    for (_, folder) in FOLDERS.iter().filter(|(key, _)| text.contains(key)) {
        folder.open_whole(data, &[FileFormat::Torch]);
    }
    ztensor_fuzz::stream(data, &[FileFormat::Torch])
});
