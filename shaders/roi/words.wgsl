// words.wgsl: features that are read an element at a time.
#import element/*/load

var<storage, read> features: array<Word>;

fn load_quad(planes: vec4<u32>, offset: u32) -> vec4<f32> {
    let at = planes + offset;
    return vec4(
        widen(features[word_of(at.x)], at.x),
        widen(features[word_of(at.y)], at.y),
        widen(features[word_of(at.z)], at.z),
        widen(features[word_of(at.w)], at.w),
    );
}
