//! A plugin that only computes, and so needs no manifest.

wit_bindgen::generate!({ path: "world.wit" });

struct Stats;

impl Guest for Stats {
    fn summarise(mut values: Vec<f64>) -> Result<Summary, String> {
        let count = values.len();
        if count == 0 {
            return Err("Give at least one value".into());
        }
        values.sort_by(f64::total_cmp);
        Ok(Summary {
            count: count as u64,
            mean: values.iter().sum::<f64>() / count as f64,
            median: values[(count - 1) / 2].midpoint(values[count / 2]),
        })
    }
}

export!(Stats);
