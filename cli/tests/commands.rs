//! The command line, run as a user runs it.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyops::case::Case;
use anyops::ndarray::array;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::TempDir;

struct Run {
    status: i32,
    out: String,
    errors: String,
}

fn anyops(folder: &Path, arguments: &str, variables: &[(&str, &str)]) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_anyops"));
    run(command.current_dir(folder).args(arguments.split_whitespace()).envs(variables.iter().copied()))
}

fn run(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { status: output.status.code().unwrap(), out, errors }
}

const NO_ADAPTER: &[(&str, &str)] = &[("WGPU_ADAPTER_NAME", "no such adapter")];

fn nms(options: &str) -> Case {
    Case::new("nms", options).with_input("boxes", &array![[0.0_f32, 0., 4., 4.], [0., 0., 4., 3.], [9., 9., 10., 10.]])
}

fn good() -> Case {
    nms(r#"{"iou_threshold": 0.5}"#).with_expected("keep", &array![0, 2])
}

/// A folder with each case in a file of its name.
fn folder_with(cases: &[(&str, Case)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    cases.iter().for_each(|(name, case)| case.write(folder.path().join(name)).unwrap());
    folder
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text}\nshould have {words:?}");
}

#[test]
fn the_status_is_that_of_the_worst_case_and_every_case_runs() {
    let wrong = good().with_expected("owner", &array![0, 1, 2]);
    let folder = folder_with(&[("good", good()), ("wrong", wrong), ("refused", nms("{}"))]);
    for (files, status) in [("good", 0), ("wrong good", 1), ("refused wrong good", 2), ("missing good", 2)] {
        let run = anyops(folder.path(), &format!("replay {files}"), &[]);
        assert_eq!(run.status, status, "{}{}", run.out, run.errors);
        assert_has(&run.out, &["matched", "1 of"]);
    }
}

#[test]
fn a_mismatch_says_which_output_where_got_and_wanted() {
    let pooled = Case::new("roi_align", r#"{"output_size": [1, 2]}"#)
        .with_input("features", &array![[[[2.0_f32]]]])
        .with_input("rois", &array![[0.0_f32, 0., 0., 1., 1.]])
        .with_expected("output", &array![[[[2.0_f32, 2.001]]]]);
    let longer = good().with_expected("keep", &array![0, 1, 2]);
    let folder =
        folder_with(&[("strict", pooled.clone()), ("lenient", pooled.with_tolerance(0.0, 1e-3)), ("longer", longer)]);
    let run = anyops(folder.path(), "replay --cpu strict longer", &[]);
    assert_has(
        &run.out,
        &["output[0, 0, 0, 1]: got 2, wanted 2.001 (1 of 2", "shape [2], wanted [3]; first at [1]: got 2, wanted 1"],
    );
    assert_eq!((run.status, anyops(folder.path(), "replay --cpu lenient", &[]).status), (1, 0));
}

#[test]
fn an_expected_refusal_must_happen_and_name_its_word() {
    let misspelt = nms(r#"{"iou_treshold": 0.5}"#);
    let folder = folder_with(&[
        ("named", misspelt.clone().with_expected_error("iou_treshold")),
        ("elsewhere", misspelt.with_expected_error("elsewhere")),
        ("ran", good().with_expected_error("boxes")),
    ]);
    let statuses =
        ["named", "elsewhere", "ran"].map(|file| anyops(folder.path(), &format!("replay --cpu {file}"), &[]).status);
    assert_eq!(statuses, [0, 2, 1]);
}

#[test]
fn a_bad_call_is_refused_with_its_cause() {
    for (case, words) in [
        (Case::new("nmz", "{}"), &["nmz", "nms"][..]),
        (nms("[0.5]"), &["options", "[0.5]"]),
        (nms(r#"{"iou_threshold": "half"}"#), &["iou_threshold", "half"]),
        (nms(r#"{"iou_threshold": 0.5, "max_output": -1}"#), &["max_output", "-1"]),
        (Case::new("nms", r#"{"iou_threshold": 0.5}"#), &["needs the input boxes"]),
        (good().with_input("score", &array![1.0_f32]), &["no input \"score\""]),
        (good().with_input("scores", &array![1, 2, 3]), &["scores must be F32", "I32"]),
        (good().with_input("scores", &array![[1.0_f32]]), &["scores", "[1, 1]"]),
        (good().with_expected("kept", &array![0]), &["expected.kept"]),
        (Case::new("correlation_lookup", r#"{"radius": 1}"#).with_input("volume.1", &array![0.0_f32]), &["volume.0"]),
    ] {
        let run = anyops(folder_with(&[("case", case)]).path(), "replay --cpu case", &[]);
        assert_eq!(run.status, 2);
        assert_has(&run.errors, words);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let folder = folder_with(&[("case", good())]);
    let whole = std::fs::read(folder.path().join("case")).unwrap();
    let with_format = |format: Option<&str>| {
        let metadata =
            format.map(|format| HashMap::from([("format".into(), format.into()), ("op".into(), "nms".into())]));
        safetensors::serialize::<&str, TensorView<'_>, _>([], metadata).unwrap()
    };
    let cut_off = [0, 5, 40, whole.len() - 1].map(|length| (whole[..length].to_vec(), "cut off"));
    for (bytes, cause) in
        cut_off.into_iter().chain([(with_format(None), "not a case"), (with_format(Some("2")), "format \"2\"")])
    {
        std::fs::write(folder.path().join("bad"), bytes).unwrap();
        let run = anyops(folder.path(), "replay --cpu bad", &[]);
        assert_eq!(run.status, 2);
        assert_has(&run.errors, &["cannot read bad", cause]);
    }
}

#[test]
fn wide_integers_are_never_cut_short() {
    let (wide, boxes) = ([1_i64, 1 + (1 << 32)].map(i64::to_le_bytes).concat(), [0.0_f32, 0., 1., 1.].repeat(2));
    let boxes: Vec<u8> = boxes.into_iter().flat_map(f32::to_le_bytes).collect();
    let view = |dtype, shape: &[usize], bytes| TensorView::new(dtype, shape.to_vec(), bytes).unwrap();
    let folder = TempDir::new().unwrap();
    let run = |op: &str, options: &str, tensors: Vec<(&str, TensorView<'_>)>| {
        let metadata =
            [("format", "1"), ("op", op), ("options", options)].map(|(key, value)| (key.into(), value.into()));
        safetensors::serialize_to_file(tensors, Some(metadata.into()), &folder.path().join("case")).unwrap();
        anyops(folder.path(), "replay --cpu case", &[])
    };
    let both = [0_i64, 1].map(i64::to_le_bytes).concat();
    let inputs = [("boxes", view(Dtype::F32, &[2, 4], &boxes)), ("groups", view(Dtype::I64, &[2], &wide))];
    let tensors = [&inputs[..], &[("expected.keep", view(Dtype::I64, &[2], &both))]].concat();
    assert_eq!(run("nms", r#"{"iou_threshold": 0.5}"#, tensors).status, 0);
    let options = r#"{"kind": "regular", "batch_size": 2, "spatial_shape": [4], "kernel_size": [1]}"#;
    assert_has(
        &run("indice_pairs", options, vec![("coords", view(Dtype::I64, &[1, 2], &wide))]).errors,
        &["coords", "4294967297"],
    );
}

#[test]
fn an_answer_may_be_f64_and_one_number_a_size_on_every_axis() {
    let folder = TempDir::new().unwrap();
    let [features, rois] =
        [&[0.1_f32][..], &[0., 0., 0., 1., 1.]].map(|all| all.iter().flat_map(|one| one.to_le_bytes()));
    let (features, rois): (Vec<u8>, Vec<u8>) = (features.collect(), rois.collect());
    for (answer, status) in [(0.1_f64, 0), (0.11, 1)] {
        let answers = answer.to_le_bytes().repeat(4);
        let view = |dtype, shape: &[usize], bytes| TensorView::new(dtype, shape.to_vec(), bytes).unwrap();
        let tensors = [
            ("features", view(Dtype::F32, &[1; 4], &features)),
            ("rois", view(Dtype::F32, &[1, 5], &rois)),
            ("expected.output", view(Dtype::F64, &[1, 1, 2, 2], &answers)),
        ];
        let metadata = [("format", "1"), ("op", "roi_align"), ("options", r#"{"output_size": 2}"#)];
        let metadata = metadata.map(|(key, value)| (key.into(), value.into()));
        safetensors::serialize_to_file(tensors, Some(metadata.into()), &folder.path().join("case")).unwrap();
        assert_eq!(anyops(folder.path(), "replay --cpu case", &[]).status, status);
    }
    let options = r#"{"kind": "regular", "batch_size": 1, "spatial_shape": 8, "kernel_size": 2, "stride": 2}"#;
    let pairs = Case::new("indice_pairs", options).with_input("coords", &array![[0, 7, 2]]);
    let folder = folder_with(&[("case", pairs.with_expected("out_coords", &array![[0, 3, 1]]))]);
    assert_eq!(anyops(folder.path(), "replay --cpu case", &[]).status, 0);
}

#[test]
fn a_weight_in_the_layout_of_spconv_1_is_called_that() {
    let options = r#"{"kind": "submanifold", "batch_size": 1, "spatial_shape": [8, 8]}"#;
    for out_channels in [4, 6] {
        let case = Case::new("sparse_conv", options)
            .with_input("coords", &array![[0, 7, 2]])
            .with_input("features", &array![[1.0_f32, 2., 3., 4.]])
            .with_input("weight", &anyops::ndarray::Array4::<f32>::ones((3, 3, 4, out_channels)));
        let run = anyops(folder_with(&[("case", case)]).path(), "replay --cpu case", &[]);
        assert_has(&run.errors, &["weight", "spconv 1's layout"]);
    }
}

#[test]
fn json_has_a_line_for_each_case() {
    let run = anyops(folder_with(&[("good", good())]).path(), "replay --json --repeat 3 good missing", &[]);
    let lines: Vec<serde_json::Value> = run.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [good, missing] = &lines[..] else { panic!("{}{}", run.out, run.errors) };
    let keys: Vec<_> = good.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["adapter", "device_us", "file", "matched", "op", "wall_us"]);
    assert_eq!([&good["file"], &good["op"]], ["good", "nms"]);
    assert_eq!([&good["matched"], &missing["matched"]], [true, false]);
    assert!(good["wall_us"].as_f64().unwrap() > 0.0 && good["adapter"] != "cpu");
}

#[test]
fn out_writes_every_output_and_spares_the_case() {
    let folder = folder_with(&[("good", good())]);
    assert_eq!(anyops(folder.path(), "replay --cpu good --out outputs", &[]).status, 0);
    let bytes = std::fs::read(folder.path().join("outputs")).unwrap();
    let outputs = SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(outputs.tensor("keep").unwrap().data(), [0, 2].map(i32::to_le_bytes).concat());
    assert_eq!(outputs.tensor("owner").unwrap().data(), [0, 0, 2].map(i32::to_le_bytes).concat());

    for (arguments, cause) in
        [("good good --out two", "one case"), ("good --out ./good", "itself"), ("good --out no/such", "no/such")]
    {
        let run = anyops(folder.path(), &format!("replay --cpu {arguments}"), &[]);
        assert_eq!(run.status, 2);
        assert_has(&run.errors, &[cause]);
    }
    assert_eq!(Case::read(folder.path().join("good")).unwrap(), good());
}

#[test]
fn doctor_describes_and_tests_the_adapters() {
    let run = anyops(Path::new("."), "doctor", &[]);
    assert_eq!(run.status, 0, "{}{}", run.out, run.errors);
    assert_has(&run.out, &["(the default)", "back end", "driver", "features", "limits", "correlation_lookup", " ok\n"]);
}

#[test]
fn a_report_is_one_block_that_has_every_op_or_why_there_is_no_adapter() {
    let [found, none] = [&[], NO_ADAPTER].map(|variables| anyops(Path::new("."), "doctor --report", variables));
    assert_eq!((found.status, none.status), (0, 2), "{}{}", found.out, found.errors);
    assert!([&found, &none].iter().all(|run| run.out.starts_with("```text\nanyops ") && run.out.ends_with("```\n")));
    assert_eq!(found.out.matches(" ok\n").count(), anyops::catalog::OPS.len());
    assert_has(&found.out, &["driver", "in use"]);
    assert_has(&none.out, &["no adapter can", "WGPU_ADAPTER_NAME=\"no such adapter\""]);
}

#[test]
fn without_an_adapter_the_demo_uses_the_cpu_and_the_rest_say_what_to_do() {
    let folder = folder_with(&[("good", good())]);
    let demo = anyops(folder.path(), "", NO_ADAPTER);
    assert_eq!(demo.status, 0);
    assert_has(&demo.out, &["Running on the CPU", "indice_pairs"]);
    for (arguments, advice) in [("doctor", "WGPU_ADAPTER_NAME=no such adapter"), ("replay good", "--cpu")] {
        let run = anyops(folder.path(), arguments, NO_ADAPTER);
        assert_eq!(run.status, 2);
        assert_has(&run.errors, &["no adapter", advice]);
    }
    assert_eq!(anyops(folder.path(), "replay --cpu good", NO_ADAPTER).status, 0);
}

#[test]
fn an_opengl_context_too_old_for_our_shaders_is_no_adapter() {
    let old = [("WGPU_BACKEND", "gl"), ("MESA_GL_VERSION_OVERRIDE", "3.3"), ("MESA_GLSL_VERSION_OVERRIDE", "330")];
    let run = anyops(folder_with(&[("good", good())]).path(), "replay good", &old);
    // Drivers other than Mesa's ignore the variables, and may work.
    assert!(run.status == 0 || run.errors.contains("no adapter"), "{}", run.errors);
}

/// Runs `anyops` from a line of the shell's, where it is `"$ANYOPS"`.
#[cfg(target_os = "linux")]
fn in_shell(folder: &Path, line: &str) -> Run {
    let variables = [("ANYOPS", env!("CARGO_BIN_EXE_anyops")), ("TERM", "xterm")];
    run(Command::new("sh").current_dir(folder).args(["-c", line]).envs(variables))
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_that_fails_leaves_the_old_file() {
    let boxes = anyops::ndarray::Array2::<f32>::ones((100, 4));
    let folder = folder_with(&[("case", Case::new("box_iou", "{}").with_input("a", &boxes).with_input("b", &boxes))]);
    std::fs::write(folder.path().join("outputs"), "old").unwrap();
    // A write past this size then fails, as on a full disk.
    let run = in_shell(folder.path(), r#"trap "" XFSZ; ulimit -f 8; "$ANYOPS" replay --cpu case --out outputs"#);
    assert_eq!(run.status, 2);
    assert_has(&run.errors, &["cannot write outputs", "too large"]);
    assert_eq!(std::fs::read_to_string(folder.path().join("outputs")).unwrap(), "old");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode() {
    let write = |file| format!(r#""$ANYOPS" replay --cpu good --out {file} >/dev/null"#);
    let line =
        format!("umask 027; touch old; chmod 604 old; {}; {}; stat -c %a new old; ls -A", write("new"), write("old"));
    assert_eq!(in_shell(folder_with(&[("good", good())]).path(), &line).out, "640\n604\ngood\nnew\nold\n");
}

#[cfg(target_os = "linux")]
#[test]
fn progress_shows_on_a_terminal_and_nowhere_else() {
    let folder = folder_with(&[("good", good())]);
    let replay = r#""$ANYOPS" replay --cpu --repeat 2 good good"#;
    let on_terminal = in_shell(folder.path(), &format!("script --quiet --return --command '{replay}' /dev/null"));
    assert_has(&on_terminal.out, &["0/2", "1/2", "2 of 2"]);
    assert_eq!(in_shell(folder.path(), replay).errors, "");
}

#[cfg(target_os = "linux")]
#[test]
fn absurd_calls_are_refused_under_a_memory_cap() {
    let zeros = |shape: &[usize]| anyops::ndarray::ArrayD::<f32>::zeros(shape);
    let with = |op, options: &str, inputs: &[(&str, &[usize])]| {
        let case =
            inputs.iter().fold(Case::new(op, options), |case, (name, shape)| case.with_input(name, &zeros(shape)));
        case.with_expected_error("past the limit")
    };
    let regions = |op, extra: &str, features, columns| {
        let options = format!(r#"{{"output_size": [8000, 8000]{extra}}}"#);
        with(op, &options, &[(features, &[1, 64, 2, 2]), ("rois", &[1000, columns])])
    };
    let sparse = |op, options: &str, inputs| {
        let options = format!(r#"{{"batch_size": 1, "spatial_shape": [100000, 100000]{options}}}"#);
        with(op, &options, inputs).with_input("coords", &array![[0, 50000, 50000]])
    };
    let voxels = r#"{"voxel_size": [1, 1, 1], "range": [0, 0, 0, 9, 9, 9], "max_points": 4000000000, "max_voxels": 9}"#;
    let maps: &[(&str, &[usize])] =
        &[("fmap1", &[1, 1, 500, 500]), ("fmap2", &[1, 1, 500, 500]), ("coords", &[1, 2, 500, 500])];
    let cases = [
        regions("roi_align", "", "features", 5),
        regions("roi_align", r#", "mode": "max""#, "features", 5),
        regions("multi_scale_roi_align", r#", "spatial_scales": [1]"#, "features.0", 5),
        regions("roi_align_rotated", "", "features", 6),
        regions("roi_pool", "", "features", 5),
        regions("crop_and_resize", r#", "dialect": "neural_motifs""#, "features", 5),
        with("nms", r#"{"iou_threshold": 0.5}"#, &[("boxes", &[(1 << 21) + 1, 4])]),
        with("nms_rotated", r#"{"iou_threshold": 0.5}"#, &[("boxes", &[(1 << 21) + 1, 5])]),
        with("soft_nms", "{}", &[("boxes", &[(1 << 17) + 1, 4]), ("scores", &[(1 << 17) + 1])]),
        with("box_iou", "{}", &[("a", &[100_000, 4]), ("b", &[100_000, 4])]),
        with("box_iou_rotated", "{}", &[("a", &[100_000, 5]), ("b", &[100_000, 5])]),
        with("gather_rows", "{}", &[("source", &[1, 100_000])]).with_input("rows", &zeros(&[100_000]).mapv(|_| 0)),
        with("voxelize", voxels, &[("points", &[9, 4])]),
        sparse("indice_pairs", r#", "kind": "regular", "kernel_size": [50000, 50000]"#, &[]),
        sparse("sparse_max_pool", r#", "kernel_size": [50000, 50000]"#, &[("features", &[1, 1])]),
        sparse("sparse_conv", r#", "kind": "regular""#, &[("features", &[1, 1]), ("weight", &[1 << 20, 1, 1, 1])]),
        sparse("sparse_to_dense", "", &[("features", &[1, 1])]),
        with("correlation_lookup", r#"{"radius": 100000}"#, &[("volume.0", &[1; 5]), ("coords", &[1, 2, 1, 1])]),
        with("correlation", r#"{"radius": 1000, "levels": 1}"#, maps),
        with("correlation", r#"{"radius": 1, "levels": 1, "method": "volume"}"#, maps),
    ];
    let names: Vec<_> = (0..cases.len()).map(|index| format!("{index:02}")).collect();
    let folder = folder_with(&names.iter().map(String::as_str).zip(cases).collect::<Vec<_>>());
    for flag in ["--cpu", ""] {
        // 1 GiB, of which a software driver's threads and compiler take much. An absurd output needs 8 or more.
        let run = in_shell(folder.path(), &format!(r#"ulimit -d 1048576; "$ANYOPS" replay {flag} *"#));
        assert_eq!(run.status, 0, "{}{}", run.out, run.errors);
    }
}

#[test]
fn an_empty_variable_counts_as_unset_and_a_wrong_one_is_named() {
    let folder = folder_with(&[("good", good())]);
    let replay = |variables| anyops(folder.path(), "replay good", variables);
    assert_eq!(replay(&[("WGPU_BACKEND", ""), ("WGPU_ADAPTER_NAME", " "), ("ANYOPS_ADAPTER", "")]).status, 0);
    assert_eq!(replay(&[("ANYOPS_ADAPTER", "0")]).status, 0);
    assert!(replay(&[("WGPU_BACKEND", "vulcan")]).errors.contains(r#""vulcan" is no back end"#));
    assert!(replay(&[("ANYOPS_ADAPTER", "99")]).errors.contains("=99 is no adapter's number or PCI address: 0 is"));
}
