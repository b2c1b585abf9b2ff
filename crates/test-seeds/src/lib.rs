//! Seeds for simulations, and seeded damage to a parser's inputs. `TOLLGATE_SEEDS=A..B` makes a test
//! run those seeds in place of its usual few: for a long run, or to repeat a failure.
#![forbid(unsafe_code)]

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

/// What delimits something in one of our formats, and what lies at the edge of a type.
const TOKENS: &str = "\" ' \\ , : ; = # % * - . .. / [ ] { } \n \r\n \n\n \t \0 \u{7f} é 😀 \u{feff} \
    \\u0000 \\ud800 %00 %2F 0 -1 1e999 4294967296 9223372036854775808 18446744073709551615 null &a *a";
const ODD_VALUES: &str = r##"[null, true, 0, -1, 0.5, 1e300, 18446744073709551615, "", " ", "..", "/",
    "a\r\nb: c", "\u0000", "é😀", "{x}", "#", [], [null], [[]], {}, {"": {}}, {"$ref": "#"}]"##;

pub fn seeds(usually: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("TOLLGATE_SEEDS") else { return 0..usually };
    let (first, end) = seeds.split_once("..").expect("TOLLGATE_SEEDS is like 0..200");
    first.parse().unwrap()..end.parse().unwrap()
}

/// A damaged sample. If a test fails while it has one, this says which.
pub struct Mutant {
    pub seed: u64,
    pub bytes: Vec<u8>,
}

impl Mutant {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }
}

impl Drop for Mutant {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}: {}", self.seed, self.bytes.escape_ascii());
        }
    }
}

/// One mutant for each seed. Half of those of a JSON sample stay JSON, and so get further.
pub fn mutants(usually: u64, samples: &[impl AsRef<[u8]>]) -> impl Iterator<Item = Mutant> + Send {
    let samples: Vec<_> = samples.iter().map(|sample| sample.as_ref().to_vec()).collect();
    let odd_values: Vec<Value> = serde_json::from_str(ODD_VALUES).unwrap();
    seeds(usually).map(move |seed| {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut bytes = samples.choose(&mut rng).unwrap().clone();
        let changes = rng.random_range(1..4);
        match serde_json::from_slice::<Value>(&bytes).ok().filter(|_| rng.random_bool(0.5)) {
            Some(mut json) => {
                (0..changes).for_each(|_| damage_json(&mut json, &odd_values, &mut rng));
                bytes = json.to_string().into();
            }
            None => (0..changes).for_each(|_| damage_bytes(&mut bytes, &mut rng)),
        }
        Mutant { seed, bytes }
    })
}

fn damage_bytes(bytes: &mut Vec<u8>, rng: &mut Xoshiro256PlusPlus) {
    let start = rng.random_range(0..=bytes.len());
    let span = start..bytes.len().min(start + rng.random_range(0..12));
    let token = TOKENS.split(' ').collect::<Vec<_>>().choose(rng).unwrap().as_bytes();
    let (span, new) = match rng.random_range(0..16) {
        0 => (start..bytes.len(), Vec::new()),
        1 => (start..start, token.repeat(300)),
        2 => (span.clone(), vec![0xff; span.len()]),
        3..5 => (start..start, bytes[span].to_vec()),
        5..7 => (span, Vec::new()),
        7..10 => (start..bytes.len().min(start + 1), vec![rng.random()]),
        10..13 => (start..start, token.into()),
        _ => (span, token.into()),
    };
    bytes.splice(span, new);
}

/// Replaces one value with an odd one, with another of the same document, or with a list of itself.
fn damage_json(json: &mut Value, odd_values: &[Value], rng: &mut Xoshiro256PlusPlus) {
    let all = pointers(json, String::new());
    let [target, other] = [(); 2].map(|()| all.choose(rng).unwrap());
    let new = match rng.random_range(0..6) {
        0 => json.pointer(other).unwrap().clone(),
        1 => vec![json.pointer(target).unwrap().clone(); 2].into(),
        _ => odd_values.choose(rng).unwrap().clone(),
    };
    *json.pointer_mut(target).unwrap() = new;
}

fn pointers(json: &Value, at: String) -> Vec<String> {
    let children: Vec<(String, &Value)> = match json {
        Value::Array(items) => (0..).map(|index: usize| index.to_string()).zip(items).collect(),
        Value::Object(members) => {
            let keys = members.keys().map(|key| key.replace('~', "~0").replace('/', "~1"));
            keys.zip(members.values()).collect()
        }
        _ => Vec::new(),
    };
    let below = children.iter().flat_map(|(key, child)| pointers(child, format!("{at}/{key}")));
    below.chain([at.clone()]).collect()
}
