use super::*;
use crate::model::{Cache, Row, Scenario, Status};

const HEADER: &str = "Format,SizeMB,Distribution,DataStyle,Scenario,WriteGBs,ReadSeconds,\
                      FileSizeGB,DataSizeGB,TensorCount";

fn ours() -> String {
    format!(
        "{HEADER},Cache,Status,Note\n\
         ztensor,2048,small,random,full_load,1.125,0.25,2.03125,2,209716,cold,ok,größe\n\
         onnx,2048,small,random,full_load,,,,2,209716,cold,failed,'=1+1\n"
    )
}

fn rows(text: impl AsRef<[u8]>) -> Vec<Row> {
    parse(text.as_ref()).unwrap().rows
}

fn error(text: impl AsRef<[u8]>) -> String {
    format!("{:#}", parse(text.as_ref()).unwrap_err())
}

fn european(text: &str) -> String {
    text.replace(',', ";").replace('.', ",")
}

#[test]
fn a_clean_file_gives_its_values() {
    let [ok, failed] = &rows(ours())[..] else {
        panic!("two rows");
    };
    assert_eq!(
        (ok.dataset.size_mb, ok.tensor_count),
        (Some(2048), Some(209_716))
    );
    assert_eq!((ok.write_gbs, ok.read_seconds), (Some(1.125), Some(0.25)));
    assert_eq!(
        (ok.task.cache, ok.note.as_str()),
        (Some(Cache::Cold), "größe")
    );
    assert_eq!((failed.status, failed.read_seconds), (Status::Failed, None));
    assert_eq!(failed.note, "=1+1");
}

#[test]
fn what_spreadsheets_save_reads_like_the_clean_file() {
    let clean = ours();
    let each_line = |f: fn(&str) -> String| clean.lines().map(|l| f(l) + "\n").collect::<String>();
    let (header, body) = clean.split_once('\n').unwrap();
    let saved = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace(',', "\t"),
        clean.replace(',', " , "),
        european(&clean),
        format!("sep=;\n{}", european(&clean).replace("209716", "209.716")),
        european(&clean).replace("2048", "2\u{a0}048,00"),
        clean.replace("209716", "\"209,716\""),
        clean.replace("0.25", "2.5E-01"),
        clean
            .replace("cold,ok", "Cold,OK")
            .replace(",,,,", ",N/A,,-,"),
        format!(
            "My results, March,,\n\n{}",
            clean.replace('\n', "\n,,,\n\n")
        ),
        format!("{}\n{body}", header.to_uppercase().replace("GB", " gb")),
        format!("{clean}{header}\nExported on Monday\n"),
        each_line(|line| line.rsplit(',').collect::<Vec<_>>().join(",")),
        each_line(|line| format!(",\"{}\",,", line.replace(',', "\",\""))),
    ];
    for text in &saved {
        assert_eq!(rows(text), rows(&clean), "{text}");
    }
    let utf16 = format!("\u{feff}{clean}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<u8> = clean.chars().map(|c| c as u8).collect();
    assert_eq!(rows(utf16), rows(&clean));
    assert_eq!(rows(latin1), rows(&clean));
}

#[test]
fn doubtful_input_is_refused_with_its_line_and_cause() {
    let clean = ours();
    let no_evidence = european(&clean.replace("0.25", "1").replace("2.03125", "2"));
    let again = clean.lines().nth(1).unwrap().replace("0.25", "0.5");
    let cases = [
        (
            no_evidence,
            "line 2, column WriteGBs: `1,125` may be 1125 or 1.125",
        ),
        (
            clean.replace("0.25", "\"0,25\""),
            "on line 2 have different decimal marks",
        ),
        (
            european(&clean).replace("1,125", "14.503.760.674"),
            "cannot be a measurement",
        ),
        (
            clean.replace("0.25", "0,25"),
            "line 2 has 14 cells under 13",
        ),
        (
            clean[..clean.len() - 20].to_owned(),
            "line 3 has 10 cells under 13",
        ),
        (
            clean.replace("ztensor", "\"ztensor"),
            "line 2 has 1 cells under 13",
        ),
        (
            clean.replace("0.25", "25%"),
            "column ReadSeconds: `25%` is not a number",
        ),
        (clean.replace("0.25", "-0.25"), "`-0.25` is negative"),
        (clean.replace("2048", "2.5"), "`2.5` is not a whole number"),
        (
            clean.replace("\nonnx", "\n\n\n"),
            "line 5, column Format: it is empty",
        ),
        (
            clean.replace("small", "smol"),
            "line 2: unknown distribution `smol`",
        ),
        (
            clean.replace("ReadSeconds", "Time"),
            "line 1 lacks ReadSeconds",
        ),
        (
            clean.replace("Note", "format"),
            "names the column Format twice",
        ),
        (
            format!("{clean}{again}"),
            "line 4 gives other figures for the cell of line 2",
        ),
        (format!("{HEADER}\n"), "it holds no results"),
        ("a,b\n1,2\n".to_owned(), "no line has the column names"),
        ("PK\x03\x04".to_owned(), "save it as CSV"),
        (String::new(), "it is empty"),
    ];
    for (text, expected) in cases {
        let message = error(&text);
        assert!(message.contains(expected), "{message}\n{text}");
    }
}

#[test]
fn upstream_rows_that_measured_nothing_are_left_out_with_a_warning() {
    let text = format!(
        "{HEADER}\n\
         npz,8,mixed,random,selective,inf,0.5,0.008,0.0078125,3\n\
         gguf,0,llama-1b,random,full_load,0.0,0.001,1e-07,0.0,0\n\
         onnx,0,llama-1b,random,full_load,0.0,0.001,1e-07,0.0,0\n\
         hdf5,8,mixed,random,full_load,1.5,inf,0.008,0.0078125,3\n\
         zt_read_h5,8,mixed,random,full_load,1.5,0.25,0.008,0.0078125,3\n\
         zt_read_h5,8,mixed,random,full_load,1.5,0.75,0.008,0.0078125,3\n"
    );
    let run = parse(text.as_bytes()).unwrap();
    let [npz, cross] = &run.rows[..] else {
        panic!("two rows");
    };
    assert!(run.from_upstream);
    assert_eq!(
        (npz.scenario(), npz.task.cache),
        (Scenario::Selective, None)
    );
    assert_eq!((npz.write_gbs, npz.read_seconds), (None, Some(0.5)));
    assert_eq!(
        (cross.profile.file_of.as_str(), cross.write_gbs),
        ("hdf5", None)
    );
    assert_eq!(
        run.warnings,
        [
            "lines 2, 5: figures that are inf or NaN left out",
            "line 5 left out: ReadSeconds is empty, zero or not finite",
            "lines 3-4 left out: the dataset was empty",
            "line 7 left out: the same cell is on an earlier line",
        ]
    );
}

#[test]
fn a_newer_schema_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(SUMMARY_FILE), ours()).unwrap();
    fs::write(folder.path().join(RUN_FILE), r#"{"schema_version": 99}"#).unwrap();
    let message = format!("{:#}", read(folder.path()).unwrap_err());
    assert!(
        message.contains("run.json: it has schema version 99"),
        "{message}"
    );
}
