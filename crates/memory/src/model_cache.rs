//! A memory's model, trained on first use and updated lazily after edits.

use std::sync::{Mutex, OnceLock};

use ceilnet_compute::checkpoint;
use ceilnet_dynamics::Level;
use ceilnet_training::{Edit, Model};

use crate::error::Error;

#[derive(Debug, Default)]
pub(crate) struct ModelCache {
    model: OnceLock<Model>,
    /// A model and the edits made since it was trained. The next training consumes it.
    outdated: Mutex<Option<(Model, Edit)>>,
}

impl ModelCache {
    pub(crate) fn from_model(model: Model) -> Self {
        Self { model: model.into(), ..Self::default() }
    }

    /// Returns the model. If there is none, calls `train` with any outdated model and its edits. No
    /// lock is held during that call and no failure is cached, because it may run the user's code.
    pub(crate) fn get_or_train(
        &self,
        train: impl FnOnce(Option<(Model, Edit)>) -> Result<Model, Error>,
    ) -> Result<&Model, Error> {
        if let Some(model) = self.model.get() {
            return Ok(model);
        }
        let outdated = self.outdated.try_lock().ok().and_then(|mut outdated| outdated.take());
        let model = match outdated {
            Some((model, edit)) if edit == Edit::default() => {
                return Ok(self.model.get_or_init(|| model));
            }
            outdated => train(outdated)?,
        };
        // A custom rule may have ignored a cancellation, and returned an unfinished model.
        checkpoint()?;
        Ok(self.model.get_or_init(|| model))
    }

    /// Records that `count` patterns were appended.
    pub(crate) fn record_addition(&mut self, count: usize) {
        if let Some(edit) = self.invalidate_model() {
            edit.added += count;
        }
    }

    /// Records the removal of the patterns of `levels` that `keep_mask` excludes.
    pub(crate) fn record_removal(&mut self, levels: &[Level], keep_mask: &[bool]) {
        if let Some(edit) = self.invalidate_model() {
            let (in_model, not_in_model) = keep_mask.split_at(keep_mask.len() - edit.added);
            for (pattern, _) in levels
                .chunks(levels.len() / keep_mask.len())
                .zip(in_model)
                .filter(|(_, keep)| !**keep)
            {
                edit.removed.extend(pattern);
            }
            edit.added = not_in_model.iter().filter(|&&keep| keep).count();
        }
    }

    /// Marks the model as outdated, and returns its pending changes. Returns `None` if there is no model.
    fn invalidate_model(&mut self) -> Option<&mut Edit> {
        let (model, outdated) = (self.model.take(), self.outdated.get_mut().ok()?);
        if let Some(model) = model {
            *outdated = Some((model, Edit::default()));
        }
        outdated.as_mut().map(|(_, edit)| edit)
    }
}

impl Clone for ModelCache {
    fn clone(&self) -> Self {
        let outdated = self.outdated.try_lock().ok().and_then(|outdated| outdated.clone());
        Self { model: self.model.clone(), outdated: outdated.into() }
    }
}
