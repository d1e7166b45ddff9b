//! From `config.json` to a family and its settings.

use std::collections::BTreeMap;

use decode_files::{Object, names};
use serde_json::Value;

use super::Config;
use crate::families::{self, Family};
use crate::{Error, Result};

const TIED: &str = "tie_word_embeddings";

/// What follows a model's type in the name of a class that generates text.
const CLASS_ENDINGS: [&str; 6] =
    ["forcausallm", "forconditionalgeneration", "lmheadmodel", "doubleheadsmodel", "textmodel", "model"];

impl Config {
    /// The settings of the text model, with the defaults of its class in transformers.
    pub(crate) fn from_json(json: &Object) -> Result<(&'static Family, Self)> {
        let outer = Self { keys: json.clone(), stored_as: BTreeMap::new(), is_gguf: false };
        let model_type = outer.model_type()?;
        let (family, mut config) = match families::text_type(&model_type) {
            None => (family_of(&model_type)?, outer.clone()),
            Some(usual_type) => {
                let config = outer.nested("text_config")?.unwrap_or_else(|| outer.clone());
                let text_type = config.get::<String>("model_type")?.filter(|name| *name != model_type);
                (family_of(text_type.as_deref().unwrap_or(usual_type))?, config)
            }
        };
        config.fill_in(family);
        if outer.flag(TIED)? && config.stored_name(TIED) == TIED {
            config.set(TIED, true);
        }
        outer.check_storage()?;
        config.check_storage()?;
        Ok((family, config))
    }

    /// Settings whose family is known, with its defaults.
    pub(crate) fn of_family(family: &Family, keys: Object) -> Result<Self> {
        let mut config = Self { keys, stored_as: BTreeMap::new(), is_gguf: false };
        config.fill_in(family);
        config.check_storage()?;
        Ok(config)
    }

    fn model_type(&self) -> Result<String> {
        let classes = self.get::<Vec<String>>("architectures")?.unwrap_or_default();
        // A classifier, or a class with code of its own, can share a model type with the ones that we run.
        let type_of_class = classes.iter().find_map(|class| type_of_class(class));
        match (self.get::<String>("model_type")?, classes.first()) {
            (Some(name), _) if !families::model_types().any(|known| known == name) => Err(unknown(&name)),
            (_, Some(class)) if type_of_class.is_none() => Err(unknown(class)),
            (name, _) => Ok(name.or(type_of_class.map(Into::into)).ok_or_else(|| self.keys.missing("model_type"))?),
        }
    }

    fn check_storage(&self) -> Result<()> {
        for key in ["quantization_config", "quantization"] {
            let Some(settings) = self.value(key) else { continue };
            match settings.get("quant_method").and_then(Value::as_str) {
                Some("mxfp4") => {}
                Some(method) => return Err(self.refuse(format!("weights quantised with `{method}`"), key)),
                None => return Err(self.refuse("quantised weights", key)),
            }
        }
        match self.get::<String>("transformers_weights")? {
            Some(file) if ![names::WEIGHTS, names::WEIGHTS_INDEX].contains(&file.as_str()) => {
                Err(self.refuse(format!("weights in a file named `{file}`"), "transformers_weights"))
            }
            _ => Ok(()),
        }
    }
}

fn family_of(model_type: &str) -> Result<&'static Family> {
    families::ALL.iter().find(|family| family.model_types.contains(&model_type)).ok_or_else(|| unknown(model_type))
}

fn type_of_class(class: &str) -> Option<&'static str> {
    let class = class.to_lowercase().replace('_', "");
    families::model_types().find(|model_type| {
        class.strip_prefix(&model_type.replace('_', "")).is_some_and(|ending| CLASS_ENDINGS.contains(&ending))
    })
}

fn unknown(name: &str) -> Error {
    Error::UnknownArchitecture { name: name.into() }
}
