//! Resolves the paths in a crate's source, through re-exports, to the files that define them.
//!
//! `mod` declarations, re-exports and `#[cfg(test)]` code are not imports. Method calls are not
//! resolved, since that needs types.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt, fs,
    path::{Path, PathBuf},
};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::{Attribute, Ident, Item, Meta, UseTree, Visibility, visit, visit::Visit};

/// A use in one file of a name that another file defines.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub from: PathBuf,
    line: usize,
    name: String,
    pub to: PathBuf,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            from,
            line,
            name,
            to,
        } = self;
        write!(
            f,
            "{}:{line} uses {name} of {}",
            from.display(),
            to.display()
        )
    }
}

/// The first use of each name by each file of the crate whose root file is `root`.
pub fn imports_of_crate(root: &Path) -> Vec<Import> {
    let mut krate = Crate::default();
    krate.load(Vec::new(), root, root.parent().unwrap(), &parse(root));

    let mut imports = BTreeMap::new();
    for (id, module) in &krate.modules {
        for (path, line) in &module.paths {
            if matches!(&path[..], [name] if module.variables.contains(name)) {
                continue;
            }
            let Some((to, name)) = krate.resolve(id, path, &mut Vec::new()) else {
                continue;
            };
            if to != module.file {
                let key = (&module.file, to, name.clone());
                imports.entry(key).or_insert_with(|| Import {
                    from: module.file.clone(),
                    line: *line,
                    name,
                    to: to.to_owned(),
                });
            }
        }
    }
    let mut imports: Vec<_> = imports.into_values().collect();
    imports.sort();
    imports
}

fn parse(file: &Path) -> Vec<Item> {
    match syn::parse_file(&fs::read_to_string(file).unwrap()) {
        Ok(parsed) => parsed.items,
        Err(error) => panic!("{}: {error}", file.display()),
    }
}

/// The segments of a path. A module is identified by its path from the crate's root.
type Segments = Vec<String>;

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
}

impl Crate {
    /// Adds a module and its descendants, whose files are in `folder`.
    fn load(&mut self, id: Segments, file: &Path, folder: &Path, items: &[Item]) {
        let mut module = Module {
            file: file.to_owned(),
            ..Module::default()
        };
        for item in items {
            match item {
                Item::Mod(child) if !is_test_only(&child.attrs) => {
                    let name = child.ident.to_string();
                    let child_folder = folder.join(&name);
                    let child_id = [&id[..], &[name]].concat();
                    if let Some((_, items)) = &child.content {
                        self.load(child_id, file, &child_folder, items);
                        continue;
                    }
                    let mut child_file = child_folder.with_extension("rs");
                    if !child_file.exists() {
                        child_file = child_folder.join("mod.rs");
                    }
                    self.load(child_id, &child_file, &child_folder, &parse(&child_file));
                }
                _ => module.visit_item(item),
            }
        }
        self.modules.insert(id, module);
    }

    /// The file and the name of the item that `path` means in module `id`. Modules and the items of
    /// other crates give `None`. `visited` ends the search among globs that import each other.
    fn resolve(
        &self,
        id: &[String],
        path: &[String],
        visited: &mut Vec<(Segments, String)>,
    ) -> Option<(&Path, String)> {
        let (first, rest) = path.split_first()?;
        match first.as_str() {
            "crate" => return self.resolve(&[], rest, visited),
            "self" => return self.resolve(id, rest, visited),
            "super" => return self.resolve(id.split_last()?.1, rest, visited),
            _ => {}
        }
        let child = [id, &path[..1]].concat();
        if !rest.is_empty() && self.modules.contains_key(&child) {
            return self.resolve(&child, rest, visited);
        }
        let module = &self.modules[id];
        if module.definitions.contains(first) {
            return Some((&module.file, first.clone()));
        }

        let lookup = (id.to_vec(), first.clone());
        if visited.contains(&lookup) {
            return None;
        }
        visited.push(lookup);
        if let Some(target) = module.aliases.get(first) {
            return self.resolve(id, &[target, rest].concat(), visited);
        }
        let mut globs = module.globs.iter();
        globs.find_map(|glob| self.resolve(id, &[glob, path].concat(), visited))
    }
}

#[derive(Default)]
struct Module {
    file: PathBuf,
    definitions: BTreeSet<String>,
    /// The names that `use` brings into scope, and their paths.
    aliases: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Names bound by patterns, which may shadow an item.
    variables: BTreeSet<String>,
    /// Every path in the code, and its line.
    paths: Vec<(Segments, usize)>,
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_re_export: bool) {
        let (name, alias) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Path(branch) => {
                path.push(branch.ident.to_string());
                return self.add_use(path, &branch.tree, is_re_export);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_re_export);
                }
                return;
            }
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if !is_re_export {
            self.paths.push((path.clone(), name.span().start().line));
        }
        let alias = alias.unwrap_or_else(|| path.last().unwrap().clone());
        self.aliases.insert(alias, path);
    }

    fn add_path<'a>(&mut self, segments: impl IntoIterator<Item = &'a Ident>) {
        let segments: Vec<_> = segments.into_iter().collect();
        let line = segments[0].span().start().line;
        self.paths
            .push((segments.iter().map(ToString::to_string).collect(), line));
    }

    /// Finds paths and type definitions in the unparsed input of a macro or an attribute.
    fn scan(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while let [token, tail @ ..] = rest {
            rest = tail;
            match (token, tail) {
                (TokenTree::Group(group), _) => self.scan(group.stream()),
                (TokenTree::Punct(dot), [TokenTree::Ident(_field), tail @ ..])
                    if dot.as_char() == '.' =>
                {
                    rest = tail;
                }
                (TokenTree::Ident(keyword), [TokenTree::Ident(name), ..])
                    if keyword == "struct" || keyword == "enum" =>
                {
                    self.definitions.insert(name.to_string());
                }
                (TokenTree::Ident(first), _) => {
                    let mut segments = vec![first];
                    while let Some((next, tail)) = next_segment(rest) {
                        segments.push(next);
                        rest = tail;
                    }
                    self.add_path(segments);
                }
                _ => {}
            }
        }
    }
}

/// Splits `:: name` from the start of `tokens`.
fn next_segment(tokens: &[TokenTree]) -> Option<(&Ident, &[TokenTree])> {
    match tokens {
        [
            TokenTree::Punct(colon),
            TokenTree::Punct(_),
            TokenTree::Ident(name),
            rest @ ..,
        ] if colon.as_char() == ':' && colon.spacing() == Spacing::Joint => Some((name, rest)),
        _ => None,
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        matches!(&attribute.meta, Meta::List(list)
            if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
    })
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            Item::Mod(item) => (&item.attrs, None),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Union(item) => (&item.attrs, Some(&item.ident)),
            Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if is_test_only(attributes) {
            return;
        }
        if let Some(name) = name {
            self.definitions.insert(name.to_string());
        }
        visit::visit_item(self, item);
    }

    fn visit_foreign_item_fn(&mut self, function: &syn::ForeignItemFn) {
        self.definitions.insert(function.sig.ident.to_string());
        visit::visit_foreign_item_fn(self, function);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test_only(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_re_export = !matches!(item.vis, Visibility::Inherited);
        self.add_use(Vec::new(), &item.tree, is_re_export);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.variables.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(path.segments.iter().map(|segment| &segment.ident));
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan(tokens.clone());
    }
}
