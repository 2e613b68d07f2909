//! A model in several files, named like `model-00001-of-00003.gguf`.

use super::part::Part;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::source::Input;
use crate::{Attributes, Value};

const NUMBER: &str = "split.no";
pub(crate) const COUNT: &str = "split.count";
const TENSOR_COUNT: &str = "split.tensors.count";

/// Where one file stands among the parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Split {
    /// From 0, unlike the numbers in file names.
    number: u64,
    count: u64,
    tensor_count: Option<u64>,
}

impl Split {
    /// `None` for a whole model. Merging parts leaves a count of 0 behind.
    pub(super) fn of(metadata: &Attributes) -> Outcome<Option<Self>> {
        let get = |key: &str| metadata.get(key).and_then(Value::as_u64);
        let Some(count) = get(COUNT).filter(|&count| count > 1) else {
            return Ok(None);
        };
        let Some(number) = get(NUMBER).filter(|&number| number < count) else {
            return Err(Fault::malformed(format_args!(
                "{NUMBER} is not one of {count} parts"
            )));
        };
        Ok(Some(Self {
            number,
            count,
            tensor_count: get(TENSOR_COUNT),
        }))
    }

    /// Adds the parts in order, whichever of them `opened` is.
    pub(super) fn add_all_parts(
        self,
        input: &Input,
        opened: Part,
        builder: &mut Builder,
    ) -> Outcome<()> {
        let (stem, extension) = self.around_label(input)?;
        let mut opened = Some(opened);
        let (mut alignment, mut tensor_count) = (None, 0u64);
        let mut add = |mut part: Part, place: Self, builder: &mut Builder| {
            if Self::of(&part.metadata)? != Some(place) {
                let Self { number, count, .. } = place;
                return Err(Fault::malformed(format_args!(
                    "it is not part {} of {count} of this model",
                    number + 1
                )));
            }
            // These describe the files, and would be false of the model once converted.
            part.metadata
                .retain(|key, _| ![NUMBER, COUNT, TENSOR_COUNT].contains(&key.as_str()));
            tensor_count = tensor_count.saturating_add(part.tensor_count);
            if place.number == 0 {
                alignment = part.alignment;
            }
            part.add_to(builder, alignment)
        };
        for place in (0..self.count).map(|number| Self { number, ..self }) {
            if let Some(part) = opened.take_if(|_| place == self) {
                add(part, place, builder)?;
                continue;
            }
            let other =
                builder.open_beside(input, &format!("{stem}{}{extension}", place.label()))?;
            let added =
                Part::read(&other, builder.limits).and_then(|part| add(part, place, builder));
            added.map_err(|fault| fault.in_file(&other.name()))?;
        }
        match self.tensor_count {
            Some(listed) if listed != tensor_count => Err(Fault::malformed(format_args!(
                "its parts hold {tensor_count} tensors, but {TENSOR_COUNT} is {listed}"
            ))),
            _ => Ok(()),
        }
    }

    fn label(self) -> String {
        format!("-{:05}-of-{:05}", self.number + 1, self.count)
    }

    /// The file's name before and after this part's label.
    fn around_label<'a>(self, input: &'a Input) -> Outcome<(&'a str, &'a str)> {
        let label = self.label();
        let name = input.path().and_then(|path| path.file_name()?.to_str());
        name.and_then(|name| name.rsplit_once(&label))
            .ok_or_else(|| {
                Fault::unsupported(format_args!(
                    "the model is incomplete: this is part {} of {}, and the others are found only \
                 from a path such as \"model{label}.gguf\"",
                    self.number + 1,
                    self.count
                ))
            })
    }
}
