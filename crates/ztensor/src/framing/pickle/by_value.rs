//! dill and cloudpickle write a class as a call that would find or make it, where pickle names it.

use super::{Heap, Id};

impl Heap {
    /// The module and name of the class that a call stands for. A class that is made anew counts
    /// as one of the main program.
    pub(super) fn class_by_value(&self, id: Id) -> Option<(&[u8], &[u8])> {
        let call = self.call(id)?;
        let (module, function) = self.global_by_name(call.callee)?;
        // Other packages ship copies of both under their own names.
        if !(module.ends_with(b"dill") || module.windows(11).any(|it| it == b"cloudpickle")) {
            return None;
        }
        let name = |position: usize| self.text(*self.arguments(call).get(position)?);
        Some(match function {
            b"_load_type" | b"_builtin_type" => (b"builtins", name(0)?),
            b"_create_dtypemeta" => (b"numpy", b"dtype"),
            b"_create_namedtuple" => (b"__main__", name(0)?),
            b"_create_type" | b"_make_skeleton_class" => (b"__main__", name(1)?),
            _ => return None,
        })
    }
}
