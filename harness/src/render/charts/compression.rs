//! File size against speed, by level and data style.

use super::Source;
use super::panels::{axis, ceiling, has_figure};
use crate::model::{Role, Row};
use crate::render::draw::{Chart, Panel, Point, Scatter};
use crate::render::metric::{Metric, gibibytes, is_owned_load};
use crate::render::palette::colour;
use crate::render::select::{
    Dataset, Family, by_cache, excuse, filter, label, one_size_each, writes,
};

/// Stands beside the compressing contenders, to show what they give up.
const UNCOMPRESSED: &str = "ztensor";

pub fn compression(source: &Source) -> Vec<Chart> {
    let loads = filter(&source.rows, is_owned_load);
    let mut datasets = one_size_each(&filter(&loads, compresses));
    datasets.retain(|(_, rows)| has_figure(rows, Metric::FILE_SIZE));

    let chart = |styles: &[(Family, Vec<&Row>)]| {
        let (mut shown, mut panels) = (Vec::new(), Vec::new());
        for (family, compressed) in styles {
            let dataset = Dataset::of(compressed[0]);
            let rows = filter(&loads, |row| {
                let wanted =
                    compresses(row) || ["raw", UNCOMPRESSED].contains(&&*row.contender.name);
                wanted && Dataset::of(row) == dataset
            });
            panels.push(save_and_load(family, &rows));
            shown.extend(rows);
        }
        let family = &styles[0].0;
        let words = [
            format!(
                "What does compression save and cost on {}?",
                family.subject()
            ),
            "File size against throughput, which counts the tensors' bytes before compression."
                .to_owned(),
        ];
        Chart {
            name: format!("compression-{}", family.distribution),
            ..source.chart("compression", &shown, words, panels)
        }
    };
    let same_shapes = datasets.chunk_by(|a, b| a.0.subject() == b.0.subject());
    same_shapes.map(chart).collect()
}

fn compresses(row: &Row) -> bool {
    row.contender.name.contains("zstd") || row.contender.name.ends_with("_planes")
}

fn save_and_load(family: &Family, rows: &[&Row]) -> Vec<Panel> {
    let size = rows.iter().find_map(|row| row.data_size_gb).map(gibibytes);
    let data = format!("{} of {}", size.unwrap_or_default(), family.values());
    let written = writes(rows);
    let ends = [
        ("saved to disk", Metric::DURABLE_RATE),
        ("saved", Metric::WRITE_RATE),
    ];
    let save = ends.into_iter().find(|(_, end)| has_figure(&written, *end));
    let save = save.map(|(end, metric)| scatter(format!("{data}, {end}"), &written, metric));
    // Warm, where decoding is the cost; the load charts have both states.
    let load = by_cache(rows).pop().map(|(cache, rows)| {
        let heading = format!("Loaded, {}", cache.to_lowercase());
        let heading = if save.is_some() {
            heading
        } else {
            format!("{data}. {heading}")
        };
        scatter(heading, &rows, Metric::READ_RATE)
    });
    save.into_iter().chain(load).collect()
}

fn scatter(heading: String, rows: &[&Row], metric: Metric) -> Panel {
    let (mut points, mut notes) = (Vec::new(), Vec::new());
    for row in rows.iter().filter(|row| row.profile.role != Role::Ceiling) {
        match (metric.of(row), row.file_size_gb.zip(row.data_size_gb)) {
            (Some(rate), Some((file, data))) if rate.low > 0.0 => {
                let percent = 100.0 * file / data;
                points.push(Point {
                    name: label(row),
                    library: row.profile.library.clone(),
                    detail: format!("{percent:.1}%, {}", metric.unit.show(rate.median)),
                    colour: colour(row),
                    x: percent,
                    y: rate,
                });
            }
            _ => notes.push(format!("{} {}", label(row), excuse(row))),
        }
    }
    Panel::Scatter(Scatter {
        heading,
        y_axis: format!("{} (log scale)", axis(metric)),
        x_axis: "File size in % of the data".to_owned(),
        unit: metric.unit.symbol(),
        points,
        reference: ceiling(rows, metric),
        notes,
    })
}
