//! Runs WGSL whose meaning differs from that of the like C++, on whichever driver is found: `mock/` or NVIDIA's.
//!
//! Operands come from a buffer, so that no compiler works the answers out beforehand.

use anyops_cuda::{Adapter, Gpu};
use wgpu::BufferUsages as Usage;
use wgpu::util::{BufferInitDescriptor, DeviceExt};

const MIN: u32 = i32::MIN as u32;
const MAX: u32 = i32::MAX as u32;
const WORDS: &str = "
    @group(0) @binding(0) var<storage, read> input: array<u32>;
    @group(0) @binding(1) var<storage, read_write> output: array<u32>;";

fn signed(value: i32) -> u32 {
    value as u32
}

fn bits<const N: usize>(floats: [f32; N]) -> [u32; N] {
    floats.map(f32::to_bits)
}

/// Runs `workgroups`, from a buffer if there is more than one, and returns the buffer at binding 1.
fn run_on(source: &str, input: &[u32], usage: Usage, outputs: usize, workgroups: [u32; 3]) -> Result<Vec<u32>, String> {
    let adapter = wgpu::Adapter::from_custom(Adapter { gpu: &Gpu::all().unwrap()[0], nvrtc: None });
    let descriptor = wgpu::DeviceDescriptor { required_features: adapter.features(), ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
    let scope = device.push_error_scope(wgpu::ErrorFilter::Validation);
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let buffer = |words: &[u32], usage| {
        device.create_buffer_init(&BufferInitDescriptor { label: None, contents: bytemuck::cast_slice(words), usage })
    };
    let zeros = vec![0; outputs];
    let buffers = [buffer(input, usage), buffer(&zeros, Usage::STORAGE | Usage::COPY_SRC)];
    let entries =
        [0, 1].map(|at| wgpu::BindGroupEntry { binding: at as u32, resource: buffers[at].as_entire_binding() });
    let layout = &pipeline.get_bind_group_layout(0);
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });

    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &group, &[]);
    match workgroups {
        [1, 1, 1] => pass.dispatch_workgroups(1, 1, 1),
        _ => pass.dispatch_workgroups_indirect(&buffer(&workgroups, Usage::INDIRECT), 0),
    }
    drop(pass);
    let read_back = buffer(&zeros, Usage::MAP_READ | Usage::COPY_DST);
    encoder.copy_buffer_to_buffer(&buffers[1], 0, &read_back, 0, None);
    queue.submit([encoder.finish()]);
    if let Some(error) = pollster::block_on(scope.pop()) {
        return Err(error.to_string());
    }
    read_back.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    Ok(bytemuck::pod_collect_to_vec(&read_back.get_mapped_range(..).unwrap()))
}

#[track_caller]
fn check(source: &str, input: &[u32], wanted: &[u32]) {
    let got = run_on(source, input, Usage::STORAGE, wanted.len(), [1; 3]).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(got, wanted);
}

/// Checks the bits of each expression. `u(k)`, `i(k)`, `f(k)` and `h(k)` are input `k` as a u32, i32, f32 and f16.
#[track_caller]
fn check_each(declarations: &str, input: &[u32], expressions: &[(&str, u32)]) {
    let stores =
        expressions.iter().enumerate().map(|(at, (text, _))| format!("output[{at}] = bitcast<u32>({text});\n"));
    let source = format!(
        "enable f16; {WORDS} {declarations}
        fn u(k: u32) -> u32 {{ return input[k]; }}
        fn i(k: u32) -> i32 {{ return bitcast<i32>(input[k]); }}
        fn f(k: u32) -> f32 {{ return bitcast<f32>(input[k]); }}
        fn h(k: u32) -> f16 {{ return f16(f(k)); }}
        @compute @workgroup_size(1) fn main() {{ {} }}",
        stores.collect::<String>()
    );
    let got =
        run_on(&source, input, Usage::STORAGE, expressions.len(), [1; 3]).unwrap_or_else(|error| panic!("{error}"));
    for (got, (text, wanted)) in got.iter().zip(expressions) {
        assert_eq!(got, wanted, "{text}");
    }
}

#[test]
fn signed_integers_wrap() {
    let expressions = [
        ("i(0) + i(2)", MIN),
        ("i(1) - i(2)", MAX),
        ("i(0) * i(0)", 1),
        ("-i(1)", MIN),
        ("abs(i(1))", MIN),
        ("u32(i(0) + 1 > i(0))", 0),
        ("dot(vec2(i(0), i(0)), vec2(i(2), 2))", MAX - 2),
        ("(vec3(i(0)) + vec3(0, i(2), 2)).z", MIN + 1),
        ("min(i(2), -2147483648)", MIN),
    ];
    check_each("", &[MAX, MIN, 1], &expressions);
}

#[test]
fn shifts_take_their_count_modulo_32() {
    let expressions = [
        ("u(0) << u(1)", 6),
        ("u(0) >> u(2)", 3),
        ("i(3) >> u(1)", signed(-4)),
        ("u(3) >> u(1)", MAX - 3),
        ("i(3) << u(1)", signed(-16)),
        ("(vec2(u(0)) << vec2(u(2), u(1))).y", 6),
    ];
    check_each("", &[3, 33, 32, signed(-8)], &expressions);
}

#[test]
fn division_has_an_answer_for_every_divisor() {
    let expressions = [
        ("u(0) / u(1)", 7),
        ("u(0) % u(1)", 0),
        ("i(0) / i(1)", 7),
        ("i(0) % i(1)", 0),
        ("i(2) / i(3)", MIN),
        ("i(2) % i(3)", 0),
        ("-i(0) / 2", signed(-3)),
        ("-i(0) % 2", signed(-1)),
        ("(vec2(u(0)) / vec2(2u, u(1))).y", 7),
        ("f(4) % 2.0", (-1.5_f32).to_bits()),
    ];
    check_each("", &[7, 0, MIN, signed(-1), (-5.5_f32).to_bits()], &expressions);
}

#[test]
fn floats_become_the_nearest_integers_that_both_types_hold() {
    let expressions = [
        ("i32(f(0))", MAX - 127),
        ("i32(-f(0))", MIN),
        ("u32(f(0))", u32::MAX - 255),
        ("u32(f(1))", 0),
        ("i32(f(1))", signed(-2)),
        ("i32(f(2))", MAX - 127),
        ("u32(f(3)) & 0u", 0),
        ("u32(bool(f(4)))", 1),
        ("u32(i32(f(1)))", signed(-2)),
        ("round(f(4))", 0),
        ("round(f(4) + 2.0)", 2_f32.to_bits()),
        ("fract(f(1))", 0.25_f32.to_bits()),
        ("sign(f(1))", (-1_f32).to_bits()),
    ];
    check_each("", &bits([1e20, -2.75, f32::INFINITY, f32::NAN, 0.5]), &expressions);
}

#[test]
fn literals_keep_every_bit() {
    let expressions = [
        ("select(0.0, 0.1, u(0) == 1u)", 0.1_f32.to_bits()),
        ("select(0.0, 1e-45, u(0) == 1u)", 1),
        ("select(0.0, 3.4028234e38, u(0) == 1u)", f32::MAX.to_bits()),
        ("select(1.0, -0.0f, u(0) == 1u)", MIN),
        ("f32(u(0)) - -2.0", 3_f32.to_bits()),
        ("TABLE[u(0)].y", 4),
    ];
    check_each("const TABLE = array(vec3(1u), vec3(vec2(3u, 4u), 5u));", &[1], &expressions);
}

#[test]
fn functions_of_bits_are_defined_at_their_edges() {
    let expressions = [
        ("firstLeadingBit(u(0))", u32::MAX),
        ("firstLeadingBit(u(1))", 31),
        ("firstLeadingBit(i(1))", u32::MAX),
        ("firstLeadingBit(i(2))", 7),
        ("firstTrailingBit(u(0))", u32::MAX),
        ("firstTrailingBit(i(2))", 4),
        ("countLeadingZeros(u(0))", 32),
        ("countTrailingZeros(u(0))", 32),
        ("countOneBits(i(1))", 32),
        ("reverseBits(u(2))", 0x0f00_0000),
        ("extractBits(i(2), 4u, u(3) - 36u)", u32::MAX),
        ("extractBits(u(2), 4u, u(3))", 15),
        ("extractBits(u(1), u(3), 1u)", 0),
        ("insertBits(u(2), u(1), 28u, u(3))", 0xf000_00f0),
        ("insertBits(u(2), 5u, u(0), u(3))", 5),
        ("insertBits(u(2), u(1), 3u, u(0))", 0xf0),
    ];
    check_each("", &[0, u32::MAX, 0xf0, 40], &expressions);
}

#[test]
fn each_step_in_f16_is_rounded() {
    let expressions = [
        ("f32(h(0) + h(1) + h(1))", 2048_f32.to_bits()),
        ("f32(h(0) * h(0))", f32::INFINITY.to_bits()),
        ("vec2(-h(1), 0.5h)", 0x3800_bc00),
        ("f32(bitcast<vec4<f16>>(vec2(u(1), u(2))).z)", 1_f32.to_bits()),
        ("pack2x16float(vec2(f(1), f(0) + 3.0))", 0x6802_3c00),
        ("unpack2x16float(u(2)).x", 1_f32.to_bits()),
        ("u32(h(1) < h(0))", 1),
        ("u32(max(h(1), h(0)))", 2048),
    ];
    check_each("", &[2048_f32.to_bits(), 1_f32.to_bits(), 0x3c00], &expressions);
}

#[test]
fn operands_are_evaluated_from_left_to_right() {
    let declarations = "
        var<private> count = 1u;
        fn next() -> u32 { count++; return count; }
        fn digits(a: u32, b: u32) -> u32 { return 10u * a + b; }";
    let expressions = [
        ("digits(next(), next())", 23),
        ("count * 10u + next()", 34),
        ("u32(u(0) == 1u && next() > 0u) + count", 4),
        ("u32(u(0) == 0u || next() > 0u) + count", 5),
        ("select(next(), next(), u(0) == 1u) * 10u + count", 56),
        ("u32((u(0) == 1u) & (next() > 0u)) + count", 7),
    ];
    check_each(declarations, &[0], &expressions);
}

#[test]
fn vectors_are_compared_and_selected_by_component() {
    let declarations = "
        fn v() -> vec4<u32> { return vec4(u(0), vec2(u(1), u(2)), u(3)); }
        fn digits(v: vec4<u32>) -> u32 { return dot(v, vec4(1000u, 100u, 10u, 1u)); }
        fn with_nine(at: u32) -> vec4<u32> { var all = v(); all[at] = 9u; all[at + 1u] += all[at]; return all; }";
    let expressions = [
        ("digits(select(v(), v().wzyx, v() > vec4(2u)))", 1221),
        ("digits(select(v(), v().wzyx, u(0) == 1u))", 4321),
        ("u32(all(v() > vec4(1u))) * 10u + u32(any(v() > vec4(3u)))", 1),
        ("digits(vec4<u32>(!(v() == vec4(2u))))", 1011),
        ("digits(10u - v())", 9876),
        ("v()[u(1)]", 3),
        ("digits(with_nine(u(0)))", 1000 + 900 + 120 + 4),
    ];
    check_each(declarations, &[1, 2, 3, 4], &expressions);
}

#[test]
fn matrices_are_made_of_columns() {
    let declarations = "
        fn m() -> mat2x3<f32> { return mat2x3(f(0), 2.0, 3.0, 4.0, 5.0, 6.0); }
        fn v() -> vec3<f32> { return vec3(f(0), 10.0, 100.0); }";
    let expressions = [
        ("(m() * v().xy).z", 63.0),
        ("(v() * m()).y", 654.0),
        ("(transpose(m()) * m())[1][0]", 32.0),
        ("(m() * transpose(m()))[2][1]", 36.0),
        ("(2.0 * m() - m() * 3.0)[1].y", -5.0),
        ("determinant(mat3x3(m()[0], m()[1], v()))", -243.0),
        ("cross(m()[0], v()).y", -97.0),
    ];
    check_each(declarations, &bits([1.0]), &expressions.map(|(text, value)| (text, f32::to_bits(value))));
}

#[test]
fn structs_and_arrays_have_wgsls_layout() {
    let source = |space| {
        format!(
            "struct Inner {{ a: u32, @align(16) b: vec2<u32>, @size(24) c: u32 }}
            struct All {{ a: vec3<u32>, b: u32, c: array<vec3<u32>, 2>, d: mat2x3<f32>, e: Inner, f: u32, g: vec3<u32> }}
            @group(0) @binding(0) var<{space}> input: All;
            struct Written {{ first: Inner, rest: array<vec3<u32>> }}
            @group(0) @binding(1) var<storage, read_write> output: Written;
            @compute @workgroup_size(1) fn main() {{
                let all = input;
                output.first = Inner(all.b, vec2(all.c[1].y, bitcast<u32>(input.d[1].z)), arrayLength(&output.rest));
                output.rest[0] = vec3(all.e.b.y, all.e.c, input.f);
                output.rest[1] = all.g;
            }}"
        )
    };
    let input: Vec<_> = (0..40).collect();
    for (space, usage) in [("storage", Usage::STORAGE), ("uniform", Usage::UNIFORM)] {
        let got = run_on(&source(space), &input, usage, 20, [1; 3]).unwrap();
        assert_eq!([0, 4, 5, 6, 12, 13, 14, 16, 17, 18].map(|at| got[at]), [3, 9, 18, 2, 25, 26, 32, 36, 37, 38]);
    }
}

#[test]
fn switches_and_loops_break_and_continue_as_in_wgsl() {
    let main = "
        @compute @workgroup_size(1) fn main() {
            var step = 0;
            loop {
                let at = step;
                var fresh: u32;
                fresh += 1u;
                switch step - i32(input[0]) {
                    case -1, 2: { continue; }
                    default: { if at == 4 { break; } fresh += 10u; }
                    case 0: { for (var k = 0; k < 9; k++) { if k == 1 { continue; } if k == 3 { break; } fresh += 100u; } }
                }
                output[at] = fresh;
                continuing {
                    step = at + 1;
                    break if step == 6;
                }
            }
        }";
    check(&format!("{WORDS} {main}"), &[1], &[0, 201, 11, 0, 1, 11, 0]);
}

#[test]
fn arrays_are_values_and_names_may_be_those_of_cpp() {
    let main = "
        struct int { float: u32, 名: bool }
        fn double(threadIdx: array<u32, 2>, e1: ptr<function, array<u32, 2>>) -> u32 { e1[0] = 9u; return threadIdx[0]; }
        @compute @workgroup_size(1) fn main() {
            var char = array(input[0], 2u);
            let before = char;
            let a0 = &char[char[0] - 1u];
            output[0] = double(char, &char);
            *a0 += int(10u, true).float;
            output[1] = before[0];
            output[2] = char[0];
        }";
    check(&format!("{WORDS} {main}"), &[1], &[1, 1, 19]);
}

#[test]
fn checked_indices_stay_within_their_arrays() {
    let expressions = [("input[u(0)]", 7), ("input[i(1)]", 7), ("array(1u, u(2))[u(0)]", 7)];
    check_each("", &[1 << 30, signed(-5), 7], &expressions);
}

#[test]
fn a_workgroup_shares_memory_and_atomics() {
    let main = "
        var<workgroup> cells: array<u32, 64>;
        var<workgroup> total: atomic<u32>;
        var<workgroup> least: atomic<i32>;
        var<workgroup> winners: atomic<u32>;
        var<workgroup> claimed: atomic<u32>;
        @compute @workgroup_size(8, 4, 2)
        fn main(@builtin(local_invocation_index) thread: u32, @builtin(local_invocation_id) local: vec3<u32>) {
            cells[thread] += dot(local, vec3(100u, 10u, input[0]));
            atomicAdd(&total, thread);
            atomicMin(&least, 5 - i32(thread));
            atomicAdd(&winners, u32(atomicCompareExchangeWeak(&claimed, 0u, 1u).exchanged));
            let last = workgroupUniformLoad(&cells[63]);
            if thread == 0u {
                output[0] = last;
                output[1] = atomicLoad(&total);
                output[2] = u32(atomicLoad(&least));
                output[3] = atomicLoad(&winners);
            }
        }";
    check(&format!("{WORDS} {main}"), &[1], &[731, 2016, signed(-58), 1]);
}

#[test]
fn each_workgroup_of_an_indirect_dispatch_runs_once_and_starts_afresh() {
    let main = "
        var<private> own = 1u;
        @compute @workgroup_size(2)
        fn main(@builtin(global_invocation_id) at: vec3<u32>, @builtin(num_workgroups) all: vec3<u32>) {
            own += input[0];
            output[(at.z * all.y + at.y) * all.x * 2u + at.x] += own;
        }";
    let run = |workgroups| run_on(&format!("{WORDS} {main}"), &[1], Usage::STORAGE, 2100, workgroups).unwrap();
    assert_eq!(run([50, 7, 3]), [2; 2100]);
    assert_eq!(run([50, 7, 0]), [0; 2100]);
}

#[test]
fn cooperative_matrices_multiply_from_either_order_and_memory() {
    let source = "
        enable f16;
        enable wgpu_cooperative_matrix;
        alias Left = coop_mat16x16<f16, A>;
        alias Right = coop_mat16x16<f16, B>;
        alias Sums = coop_mat16x16<f32, C>;
        @group(0) @binding(0) var<storage, read> input: array<u32>;
        @group(0) @binding(1) var<storage, read_write> output: array<f32>;
        var<workgroup> cells: array<vec4<f16>, 128>;
        @compute @workgroup_size(32) fn main(@builtin(local_invocation_index) thread: u32) {
            for (var at = thread; at < 128u; at += 32u) {
                cells[at] = vec4<f16>(vec4(input[4u * at], input[4u * at + 1u], input[4u * at + 2u], input[4u * at + 3u]));
            }
            workgroupBarrier();
            let first = coopMultiplyAdd(coopLoadT<Left>(&cells[0], 8u), coopLoad<Right>(&cells[4], 8u), Sums());
            coopStoreT(first, &output[0], 16u);
            storageBarrier();
            let turned = coopLoad<Sums>(&output[0], 16u);
            let second = coopMultiplyAdd(coopLoad<Left>(&cells[0], 8u), coopLoadT<Right>(&cells[4], 8u), turned);
            coopStore(second, &output[256], 16u);
        }";
    let input: Vec<u32> = (0..512).map(|at| at * at % 23).collect();
    let (left, right) =
        (|line: usize, at: usize| input[32 * line + at], |line: usize, at: usize| input[32 * line + 16 + at]);
    let first = |row, column| (0..16).map(|term| left(row, term) * right(column, term)).sum::<u32>();
    let second =
        |row, column| first(column, row) + (0..16).map(|term| left(term, row) * right(term, column)).sum::<u32>();
    let wanted = (0..256).map(|at| first(at / 16, at % 16)).chain((0..256).map(|at| second(at % 16, at / 16)));
    check(source, &input, &wanted.map(|sum| (sum as f32).to_bits()).collect::<Vec<_>>());
}

#[test]
fn what_the_writer_lacks_is_an_error_that_names_it() {
    let main = "@compute @workgroup_size(1) fn main() { output[0] = pack4xU8(vec4(input[0])); }";
    let error = run_on(&format!("{WORDS} {main}"), &[1], Usage::STORAGE, 1, [1; 3]).unwrap_err();
    assert!(error.contains("cannot translate Pack4xU8"), "{error}");
}
