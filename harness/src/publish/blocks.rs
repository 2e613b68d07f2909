//! The marked blocks of a Markdown page:
//!
//! ```text
//! <!-- ztbench table load-llama-1b -->
//! what `publish` wrote
//! <!-- ztbench end -->
//! ```

use anyhow::{Result, bail};

#[derive(Clone, Copy)]
pub enum Kind {
    Table,
    Chart,
    /// A whole run, as the body of a page.
    Run,
}

pub struct Block<'a> {
    pub kind: Kind,
    pub name: &'a str,
    /// What stands between the marks now.
    pub content: String,
}

pub fn has_mark(page: &str) -> bool {
    let mut comments = page
        .lines()
        .filter_map(|line| line.trim().strip_prefix("<!--"));
    comments.any(|it| it.trim_start().starts_with("ztbench"))
}

/// `page` with each block's content replaced. Marks inside code fences are examples, and stay.
pub fn fill(page: &str, mut content: impl FnMut(&Block) -> String) -> Result<String> {
    let mut filled = String::new();
    let mut open: Option<(usize, Block)> = None;
    let mut fenced = false;
    for (number, line) in (1..).zip(page.split_inclusive('\n')) {
        let trimmed = line.trim();
        fenced ^= trimmed.starts_with("```") || trimmed.starts_with("~~~");
        let comment = trimmed.strip_prefix("<!--").filter(|_| !fenced);
        let comment = comment.and_then(|rest| rest.strip_suffix("-->"));
        let words: Vec<&str> = comment.unwrap_or_default().split_whitespace().collect();
        match (words.as_slice(), &mut open) {
            (&["ztbench", kind @ ("table" | "chart" | "run"), name], None) => {
                let kind = match kind {
                    "table" => Kind::Table,
                    "chart" => Kind::Chart,
                    _ => Kind::Run,
                };
                let content = String::new();
                open = Some((
                    number,
                    Block {
                        kind,
                        name,
                        content,
                    },
                ));
            }
            (["ztbench", "end"], Some((_, block))) => {
                let ending = if page.contains("\r\n") { "\r\n" } else { "\n" };
                filled += &format!("\n{}\n", content(block)).replace('\n', ending);
                open = None;
            }
            (["ztbench", ..], Some(_)) => break,
            (["ztbench", ..], None) => {
                bail!(
                    "line {number}: expected `<!-- ztbench table NAME -->`, or the same with `chart` or `run`"
                )
            }
            (_, Some((_, block))) => {
                block.content += line;
                continue;
            }
            (_, None) => {}
        }
        filled += line;
    }
    if let Some((number, _)) = open {
        bail!("line {number}: this block has no `<!-- ztbench end -->`");
    }
    Ok(filled)
}
