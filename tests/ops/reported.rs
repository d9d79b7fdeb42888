//! Stored case files: calls that users reported against other implementations, and files that releases wrote.

use anyops::case::{Case, Target};

use crate::common::{cramped, device};

#[test]
fn every_reported_case_matches() {
    assert_all_match("cases");
}

#[test]
fn every_case_that_a_release_wrote_matches() {
    assert_all_match("released/bc4568d");
}

fn assert_all_match(folder: &str) {
    let files = std::fs::read_dir(format!("{}/tests/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|of| of != "json"));
    let paths: Vec<_> = paths.collect();
    assert!(!paths.is_empty());
    for path in paths {
        let case = Case::read(&path).unwrap();
        for target in [Target::Cpu, Target::Device(device()), Target::ChannelsLast(cramped())] {
            let outputs = case.prepare(target).and_then(|prepared| prepared.outputs());
            match case.expected_error() {
                Some(word) => assert!(outputs.unwrap_err().to_string().contains(word), "{path:?} on {target:?}"),
                None => {
                    assert!(case.expected().next().is_some(), "{path:?} expects nothing");
                    assert_eq!(case.mismatches(&outputs.unwrap()).unwrap(), [], "{path:?} on {target:?}");
                }
            }
        }
    }
}
