//! File size against speed, by level and data style.

use super::Source;
use super::panels::{axis, ceiling};
use crate::analysis::metric::{Metric, Operation, file_percent, gibibytes};
use crate::analysis::select::{
    Family, by_state, compressing, filter, has_encoding, is_ceiling, is_single_load,
    on_one_storage, one_size_each, writes,
};
use crate::model::{Role, Row, Status};
use crate::render::draw::{Chart, Panel, Point, Scatter};

pub fn compression(source: &Source) -> Vec<Chart> {
    let loads = on_one_storage(&filter(&source.rows, is_single_load));
    let mut datasets = one_size_each(&compressing(&loads));
    datasets.retain(|(_, rows)| Metric::FILE_SIZE.is_in(rows));

    let chart = |styles: &[(Family, Vec<&Row>)]| {
        let (mut shown, mut panels) = (Vec::new(), Vec::new());
        for (family, compressed) in styles {
            // Our plain files stand beside them, to show what they give up.
            let mut rows = filter(&loads, |row| {
                let is_plain =
                    row.wrote_its_file() && row.profile.role == Role::Ours && !has_encoding(row);
                (is_plain || is_ceiling(row)) && row.dataset == compressed[0].dataset
            });
            rows.extend(compressed);
            panels.push(save_and_load(source, family, &rows));
            shown.extend(rows);
        }
        let family = &styles[0].0;
        let words = [
            smallest(source, family, &styles[0].1),
            "File size against throughput, which counts the tensors' bytes before compression."
                .to_owned(),
        ];
        Chart {
            name: format!("compression-{}", family.distribution),
            ..source.chart(
                "compression",
                &shown,
                &[Operation::Read, Operation::Write],
                words,
                panels,
            )
        }
    };
    let same_shapes = datasets.chunk_by(|a, b| a.0.subject() == b.0.subject());
    same_shapes.map(chart).collect()
}

fn smallest(source: &Source, family: &Family, rows: &[&Row]) -> String {
    let best = Metric::FILE_SIZE.sorted(rows)[0];
    format!(
        "Compression shrinks {} with {} to {:.0}% at best, by {}",
        family.subject(),
        family.values(),
        file_percent(best).unwrap_or(100.0),
        source.names.of(best),
    )
}

fn save_and_load(source: &Source, family: &Family, rows: &[&Row]) -> Vec<Panel> {
    let size = rows.iter().find_map(|row| row.data_size_gb).map(gibibytes);
    let data = format!("{} of {}", size.unwrap_or_default(), family.values());
    let written = writes(rows);
    let ends = [
        ("saved to disk", Metric::DURABLE_RATE),
        ("saved", Metric::WRITE_RATE),
    ];
    let save = ends.into_iter().find(|(_, end)| end.is_in(&written));
    let save =
        save.map(|(end, metric)| scatter(source, format!("{data}, {end}"), &written, metric));
    // Warm, where decoding is the cost; the load charts have both states.
    let load = by_state(rows).pop().map(|(cache, rows)| {
        let heading = format!("Loaded, {}", cache.to_lowercase());
        let heading = if save.is_some() {
            heading
        } else {
            format!("{data}. {heading}")
        };
        scatter(source, heading, &rows, Metric::READ_RATE)
    });
    save.into_iter().chain(load).collect()
}

fn scatter(source: &Source, heading: String, rows: &[&Row], metric: Metric) -> Panel {
    let (mut points, mut notes) = (Vec::new(), Vec::new());
    for row in rows.iter().filter(|row| !is_ceiling(row)) {
        match (metric.of(row), file_percent(row)) {
            (Some(rate), Some(percent)) if rate.low > 0.0 => {
                points.push(Point {
                    name: source.names.of(row),
                    library: row.profile.library.clone(),
                    detail: format!("{percent:.1}%, {}", metric.unit.show(rate.median)),
                    colour: source.colour(row),
                    x: percent,
                    y: rate,
                });
            }
            _ if row.status == Status::Ok => {
                notes.push(format!("{} was not measured", source.names.of(row)));
            }
            _ => {}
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
