//! For each library, the one line of code that does what its contender times.

use ztensor::{Checksum, Compression, FileFormat, IoMode};

use super::ztensor::Ztensor;
use crate::worker::Work::{self, Load, Rows, Select, Slice, Views, Write};
use crate::worker::{Call, call};

pub(super) fn ztensor(work: Work, settings: &Ztensor) -> Call {
    let is_plain = settings.compression == Compression::Raw;
    let call = match work {
        Write if is_plain && settings.checksum == Checksum::None => call! { |path, tensors|
            let mut writer = ztensor::WriteOptions::new().sync(false).create(&path)?;
            for (name, shape, values) in tensors { writer.add(name, shape, values)?; }
            writer.finish()?;
        },
        Write => call! { |path, tensors|
            let mut writer = ztensor::WriteOptions::new().sync(false).create(&path)?;
            for (name, shape, values) in tensors {
                writer.add_with(name, shape, values).compress(ztensor::Compression::Raw)
                    .checksum(ztensor::Checksum::None).write()?;
            }
            writer.finish()?;
        }
        .replacing("::Raw", &format!("::{:?}", settings.compression))
        .replacing("::None", &format!("::{:?}", settings.checksum)),
        Load => call! { |path| let tensors = ztensor::open(&path)?.load_all()?; },
        Select => call! { |path, names| let tensors = ztensor::open(&path)?.load(names)?; },
        Views => call! { |path|
            let file = ztensor::open(&path)?;
            file.prefetch_views()?;
            let views = file.tensors().iter().map(|(name, _)| file.view(name))
                .collect::<Result<Vec<_>, _>>()?;
        },
        Rows if is_plain => call! { |path, name, rows|
            let file = ztensor::open(&path)?;
            let bytes = file.view_rows(name, rows)?;
        }
        .remark("or read_rows, where the file has no views"),
        Slice => call! { |path, name, rows, columns|
            let request = ztensor::Request::new(name).range(0, rows).range(1, columns);
            let tensors = ztensor::open(&path)?.request([request])?.load()?;
        },
        Rows => call! { |path, name, rows|
            let values = ztensor::open(&path)?.read_rows::<f32>(name, rows)?;
        },
    };
    match settings.io_mode {
        IoMode::Auto => call,
        mode => call.replacing(
            "ztensor::open(",
            &format!("ztensor::ReadOptions::new().io_mode(ztensor::IoMode::{mode:?}).open("),
        ),
    }
}

/// A remote file has no views, so its rows are read as those of a compressed one are.
pub(super) fn ztensor_remote(work: Work, settings: &Ztensor) -> Call {
    let without_views = Ztensor {
        compression: Compression::Planes,
        ..*settings
    };
    ztensor(work, &without_views).replacing("ztensor::open(", "ztensor_remote::open(")
}

pub(super) fn save(format: FileFormat) -> Call {
    call! { |path, tensors|
        let model = tensors.iter().map(|(name, shape, values)| ztensor::NewTensor::new(name, shape, values)).collect();
        ztensor::SaveOptions::new().format(ztensor::FileFormat::SafeTensors)
            .write_options(ztensor::WriteOptions::new().sync(false)).save(&model, &path)?;
    }
    .replacing("SafeTensors", &format!("{format:?}"))
}

pub(super) fn safetensors(work: Work) -> Call {
    match work {
        Write => call! { |path, tensors|
            let mut views = Vec::new();
            for (name, shape, values) in tensors {
                let shape = shape.iter().map(|&n| n as usize).collect();
                views.push((name, safetensors::tensor::TensorView::new(safetensors::Dtype::F32, shape, bytemuck::cast_slice(values))?));
            }
            safetensors::serialize_to_file(views, None, std::path::Path::new(&path))?;
        },
        Load => call! { |path|
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
            let mut views = safetensors::SafeTensors::deserialize(&map)?.tensors();
            views.sort_by_key(|(_, view)| view.data().as_ptr());
            let tensors: Vec<_> = views.iter().map(|(name, view)| (name, view.data().to_vec())).collect();
        },
        Select => call! { |path, names|
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
            let file = safetensors::SafeTensors::deserialize(&map)?;
            let tensors = names.iter().map(|name| file.tensor(name).map(|view| view.data().to_vec()))
                .collect::<Result<Vec<_>, _>>()?;
        },
        Views => call! { |path|
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
            let views = safetensors::SafeTensors::deserialize(&map)?.tensors();
        },
        Rows | Slice => bytes_of_matrix(
            work,
            call! { |path, name|
                let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
                let view = safetensors::SafeTensors::deserialize(&map)?.tensor(name)?;
                let (data, height, width) = (view.data(), view.shape()[0], view.shape()[1]);
            },
        ),
    }
}

/// Adds the taking of rows or of a slice to code that gives `data`, `height` and `width`.
fn bytes_of_matrix(work: Work, mut open: Call) -> Call {
    const INPUTS: &str = "let (data, height, width) = (&[0_u8; 64][..], 4, 4);";
    let cut = match work {
        Rows => call! { |rows|
            let (data, height, width) = (&[0_u8; 64][..], 4, 4);
            let row = data.len() / height;
            let bytes = &data[rows.start as usize * row..rows.end as usize * row];
        },
        _ => call! { |rows, columns|
            let (data, height, width) = (&[0_u8; 64][..], 4, 4);
            let (row, size) = (data.len() / height, data.len() / height / width);
            let lines = data[rows.start as usize * row..rows.end as usize * row].chunks(row);
            let bytes = Vec::from_iter(lines.map(|line| &line[columns.start as usize * size..columns.end as usize * size])).concat();
        },
    };
    // The first statement only stands in for `open`, so that the rest is compiled.
    open.code += &cut.replacing(INPUTS, "").code;
    open
}

pub(super) fn gguf(work: Work) -> Call {
    match work {
        Write => call! { |path, tensors|
            let header = ggus::GGufFileHeader::new(3, tensors.len() as u64, 0);
            let mut writer = ggus::GGufFileWriter::new(std::fs::File::create(&path)?, header)?.finish(true);
            for (name, shape, values) in tensors {
                let shape = Vec::from_iter(shape.iter().rev().copied());
                writer.write_tensor(name, ggus::GGmlType::F32, &shape, bytemuck::cast_slice::<_, u8>(values))?;
            }
            writer.finish()?;
        },
        Load => call! { |path|
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
            let file = ggus::GGuf::new(&map)?;
            let tensors: Vec<_> = file.tensors.values().map(|tensor| tensor.to_info())
                .map(|info| file.data[info.offset()..][..info.nbytes()].to_vec()).collect();
        },
        Select => call! { |path, names|
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
            let file = ggus::GGuf::new(&map)?;
            let tensors: Vec<_> = names.iter().map(|name| file.tensors[name].to_info())
                .map(|info| file.data[info.offset()..][..info.nbytes()].to_vec()).collect();
        },
        Views => call! { |path|
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
            let file = ggus::GGuf::new(&map)?;
            let views: Vec<_> = file.tensors.values().map(|tensor| tensor.to_info())
                .map(|info| &file.data[info.offset()..][..info.nbytes()]).collect();
        },
        Rows | Slice => bytes_of_matrix(
            work,
            call! { |path, name|
                let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
                let file = ggus::GGuf::new(&map)?;
                let info = file.tensors[name].to_info();
                let data = &file.data[info.offset()..][..info.nbytes()];
                let (height, width) = (info.shape()[1] as usize, info.shape()[0] as usize);
            },
        ),
    }
}

pub(super) fn pickle(work: Work) -> Call {
    match work {
        Write => call! { |path, tensors|
            let records = std::collections::BTreeMap::from_iter(tensors.iter()
                .map(|(name, shape, values)| (name, ("f32", shape, serde_bytes::Bytes::new(bytemuck::cast_slice(values))))));
            let mut file = std::io::BufWriter::new(std::fs::File::create(&path)?);
            serde_pickle::to_writer(&mut file, &records, Default::default())?;
            std::io::Write::flush(&mut file)?;
        },
        _ => call! { |path|
            let records = serde_pickle::value_from_reader(std::fs::File::open(&path)?, Default::default())?;
        },
    }
}

#[cfg(feature = "hdf5")]
pub(super) fn hdf5(work: Work) -> Call {
    match work {
        Write => call! { |path, tensors|
            let file = rust_hdf5::H5File::create(&path)?;
            for (name, shape, values) in tensors {
                file.new_dataset::<f32>().shape(shape).create(name)?.write_raw_bytes(bytemuck::cast_slice(values))?;
            }
            file.close_no_sync()?;
        },
        Load => call! { |path|
            let file = rust_hdf5::H5File::open(&path)?;
            let tensors = file.dataset_names()?.iter().map(|name| file.dataset(name)?.read_raw_bytes())
                .collect::<Result<Vec<_>, _>>()?;
        }
        .remark("timed with read_raw, at each type's width"),
        Select => call! { |path, names|
            let file = rust_hdf5::H5File::open(&path)?;
            let tensors = names.iter().map(|name| file.dataset(name)?.read_raw_bytes())
                .collect::<Result<Vec<_>, _>>()?;
        }
        .remark("timed with read_raw, at each type's width"),
        Views => call! { |path|
            let file = rust_hdf5::H5File::open(&path)?;
            let mut views = Vec::new();
            for name in file.dataset_names()? {
                let dataset = file.dataset(&name)?;
                if dataset.element_size() == size_of::<f32>() { views.push(dataset.read_mapped::<f32>()?); }
            }
        }
        .remark(OTHER_TYPES),
        Rows => call! { |path, name, rows|
            let file = rust_hdf5::H5File::open(&path)?;
            let dataset = file.dataset(name)?;
            let values = dataset.read_mapped_slice::<f32>(&[rows.start, 0], &[rows.end - rows.start, dataset.shape()?[1]])?;
        },
        Slice => call! { |path, name, rows, columns|
            let file = rust_hdf5::H5File::open(&path)?;
            let counts = [rows.end - rows.start, columns.end - columns.start];
            let values = file.dataset(name)?.read_slice::<f32>(&[rows.start, columns.start], &counts)?;
        },
    }
}

const OTHER_TYPES: &str = "and likewise for each type other than f32";

pub(super) fn npz(work: Work) -> Call {
    match work {
        Write => call! { |path, tensors|
            let mut archive = ndarray_npy::NpzWriter::new(std::io::BufWriter::new(std::fs::File::create(&path)?));
            for (name, shape, values) in tensors {
                let shape = Vec::from_iter(shape.iter().map(|&n| n as usize));
                archive.add_array(name, &ndarray::ArrayViewD::from_shape(shape, values)?)?;
            }
            archive.finish()?;
        },
        Select => call! { |path, names|
            let mut archive = ndarray_npy::NpzReader::new(std::io::BufReader::new(std::fs::File::open(&path)?))?;
            let tensors = names.iter().map(|name| archive.by_name(name)).collect::<Result<Vec<ndarray::ArrayD<f32>>, _>>()?;
        },
        _ => call! { |path|
            let mut archive = ndarray_npy::NpzReader::new(std::io::BufReader::new(std::fs::File::open(&path)?))?;
            let tensors: Vec<ndarray::ArrayD<f32>> = (0..archive.len()).filter_map(|index| archive.by_index(index).ok()).collect();
        }
        .remark(OTHER_TYPES),
    }
}

/// Each of the reads is of one `.npy` file.
pub(super) fn npy(work: Work) -> Call {
    match work {
        Write => call! { |path, tensors|
            std::fs::create_dir(&path)?;
            for (name, shape, values) in tensors {
                let array = ndarray::ArrayViewD::from_shape(Vec::from_iter(shape.iter().map(|&n| n as usize)), values)?;
                ndarray_npy::write_npy(std::path::Path::new(&path).join(format!("{name}.npy")), &array)?;
            }
        },
        Load | Select => {
            call! { |path| let array: ndarray::ArrayD<f32> = ndarray_npy::read_npy(&path)?; }
        }
        Views => call! { |path|
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
            let view: ndarray::ArrayViewD<f32> = ndarray_npy::ViewNpyExt::view_npy(&map)?;
        },
        Rows | Slice => bytes_of_matrix(
            work,
            call! { |path|
                let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
                let view: ndarray::ArrayView2<f32> = ndarray_npy::ViewNpyExt::view_npy(&map)?;
                let data: &[u8] = bytemuck::cast_slice(view.to_slice().ok_or("not row-major")?);
                let (height, width) = view.dim();
            },
        ),
    }
}

/// `prost` has no types of its own for ONNX, so each line declares the few that it needs.
pub(super) fn onnx(work: Work) -> Call {
    macro_rules! with_messages {
        (|$($input:ident),*| $($code:tt)*) => {
            call! { |$($input),*|
                #[derive(prost::Message)] struct Model { #[prost(message, required, tag = "7")] graph: Graph }
                #[derive(prost::Message)] struct Graph { #[prost(message, repeated, tag = "5")] initializer: Vec<Tensor> }
                #[derive(prost::Message)] struct Tensor {
                    #[prost(uint64, repeated, tag = "1")] dims: Vec<u64>,
                    #[prost(int32, tag = "2")] data_type: i32,
                    #[prost(string, tag = "8")] name: String,
                    #[prost(bytes = "bytes", tag = "9")] raw_data: prost::bytes::Bytes
                }
                $($code)*
            }
        };
    }
    let call = match work {
        Write => with_messages! { |path, tensors|
            let initializer = tensors.iter().cloned().map(|(name, dims, values)| Tensor {
                dims, data_type: 1, name, raw_data: bytemuck::cast_slice(&values).to_vec().into()
            }).collect();
            std::fs::write(&path, prost::Message::encode_to_vec(&Model { graph: Graph { initializer } }))?;
        },
        Load => with_messages! { |path|
            let model: Model = prost::Message::decode(prost::bytes::Bytes::from(std::fs::read(&path)?))?;
            let tensors = model.graph.initializer;
        },
        Select => with_messages! { |path, names|
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
            let model: Model = prost::Message::decode(prost::bytes::Bytes::from_owner(map))?;
            let wanted = model.graph.initializer.iter().filter(|tensor| names.contains(&&*tensor.name));
            let tensors: Vec<_> = wanted.map(|tensor| tensor.raw_data.to_vec()).collect();
        },
        Views => with_messages! { |path|
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
            let model: Model = prost::Message::decode(prost::bytes::Bytes::from_owner(map))?;
            let views = model.graph.initializer;
        },
        Rows | Slice => bytes_of_matrix(
            work,
            with_messages! { |path, name|
                let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?)? };
                let model: Model = prost::Message::decode(prost::bytes::Bytes::from_owner(map))?;
                let tensor = model.graph.initializer.iter().find(|tensor| tensor.name == name).ok_or("no such tensor")?;
                let (data, height, width) = (&tensor.raw_data, tensor.dims[0] as usize, tensor.dims[1] as usize);
            },
        ),
    };
    call.remark("external data is left to do: see harness/src/worker/contenders/onnx")
}

#[cfg(feature = "torch")]
pub(super) fn torch(work: Work) -> Call {
    match work {
        Write => {
            Call::comment("the library only reads, so the harness writes path itself, untimed")
        }
        Select => call! { |path, names|
            let file = pytorch_reader::PytorchReader::new(&path)?;
            let tensors = names.iter().map(|&name| file.tensors()[name].read()).collect::<Result<Vec<_>, _>>()?;
        },
        _ => call! { |path|
            let file = pytorch_reader::PytorchReader::new(&path)?;
            let tensors = file.tensors().values().map(|tensor| tensor.read()).collect::<Result<Vec<_>, _>>()?;
        },
    }
}

#[cfg(feature = "zarr")]
pub(super) fn zarr(work: Work, zstd_level: Option<i32>, direct: bool) -> Call {
    let call = match work {
        Write => call! { |path, tensors|
            let store = std::sync::Arc::new(zarrs::filesystem::FilesystemStore::new(&path)?);
            zarrs::group::GroupBuilder::new().build(store.clone(), "/")?.store_metadata()?;
            for (name, shape, values) in tensors {
                let mut chunk = shape.clone();
                chunk[0] = ((1 << 18) / shape[1..].iter().product::<u64>()).clamp(1, shape[0]);
                let array = zarrs::array::ArrayBuilder::new(shape.clone(), chunk, zarrs::array::data_type::float32(), 0_f32)
                    .build(store.clone(), &format!("/{name}"))?;
                array.store_metadata()?;
                array.store_array_subset(&array.subset_all(), &values[..])?;
            }
        },
        Load | Views => call! { |path|
            let store = std::sync::Arc::new(zarrs::filesystem::FilesystemStore::new(&path)?);
            let mut tensors = Vec::new();
            for (name, node) in zarrs::group::Group::open(store.clone(), "/")?.traverse()? {
                let zarrs::node::NodeMetadata::Array(metadata) = node else { continue };
                let array = zarrs::array::Array::new_with_metadata(store.clone(), name.as_str(), metadata)?;
                tensors.push(array.retrieve_array_subset::<zarrs::array::ArrayBytes>(&array.subset_all())?);
            }
        },
        Select => call! { |path, names|
            let store = std::sync::Arc::new(zarrs::filesystem::FilesystemStore::new(&path)?);
            let mut tensors = Vec::new();
            for name in names {
                let array = zarrs::array::Array::open(store.clone(), &format!("/{name}"))?;
                tensors.push(array.retrieve_array_subset::<zarrs::array::ArrayBytes>(&array.subset_all())?);
            }
        },
        Rows | Slice => call! { |path, name, rows, columns|
            let store = std::sync::Arc::new(zarrs::filesystem::FilesystemStore::new(&path)?);
            let array = zarrs::array::Array::open(store, &format!("/{name}"))?;
            let bytes: zarrs::array::ArrayBytes = array.retrieve_array_subset(&[rows, columns])?;
        },
    };
    let call = match zstd_level {
        Some(level) => call.replacing("0_f32)", &format!("0_f32).bytes_to_bytes_codecs(vec![std::sync::Arc::new(zarrs::array::codec::ZstdCodec::new({level}, false))])")),
        None => call,
    };
    match direct {
        true => call.replacing("FilesystemStore::new(&path)", "FilesystemStore::new_with_options(&path, zarrs::filesystem::FilesystemStoreOptions::default().direct_io(true).clone())"),
        false => call,
    }
}

pub(super) fn upstream_v1(work: Work, compression: upstream_v1::Compression) -> Call {
    let call = match work {
        Write => call! { |path, tensors|
            let mut writer = upstream_v1::Writer::create(&path)?;
            for (name, shape, values) in tensors {
                writer.add_with(name, shape, values).compress(upstream_v1::Compression::Raw).write()?;
            }
            writer.finish()?;
        }
        .replacing("::Raw", &format!("::{compression:?}")),
        Load => call! { |path|
            let file = upstream_v1::Reader::open(&path)?;
            let tensors = file.tensors().keys().map(|name| file.read(name, true)).collect::<Result<Vec<_>, _>>()?;
        },
        Select => call! { |path, names|
            let file = upstream_v1::Reader::open(&path)?;
            let tensors = names.iter().map(|name| file.read(name, true)).collect::<Result<Vec<_>, _>>()?;
        },
        Views => call! { |path|
            let file = upstream_v1::Reader::open_mmap(&path)?;
            let views = file.tensors().keys().map(|name| file.view(name)).collect::<Result<Vec<_>, _>>()?;
        },
        Rows | Slice => bytes_of_matrix(work, call! { |path, name|
            let file = upstream_v1::Reader::open_mmap(&path)?;
            let (data, shape) = (file.view(name)?, &file.tensors()[name].shape);
            let (height, width) = (shape[0] as usize, shape[1] as usize);
        }),
    };
    call.remark("upstream_v1 is ztensor 1 from crates.io")
}

pub(super) fn upstream_v2(work: Work, prefetch: bool) -> Call {
    let call = match work {
        Write => call! { |path, tensors|
            let mut writer = upstream_v2::Writer::create(&path)?;
            let mut sorted = Vec::from_iter(tensors);
            sorted.sort_by_key(|tensor| &tensor.0);
            for (name, shape, values) in sorted {
                writer.add(name, shape.clone(), upstream_v2::DType::F32, bytemuck::cast_slice(values))?;
            }
            writer.finish()?;
        },
        Load if prefetch => call! { |path|
            let file = upstream_v2::Source::open(&path)?;
            for tensor in file.tensors() { tensor.data()?.prefetch()?; }
            let tensors = file.tensors().map(|tensor| tensor.data()?.map().map(<[u8]>::to_vec)).collect::<Result<Vec<_>, _>>()?;
        },
        Load => call! { |path|
            let file = upstream_v2::Source::options().map(false).open(&path)?;
            let tensors = file.tensors().map(|tensor| tensor.data()?.bytes()).collect::<Result<Vec<_>, _>>()?;
        },
        Select if prefetch => call! { |path, names|
            let file = upstream_v2::Source::open(&path)?;
            for name in names { file.tensor(name)?.data()?.prefetch()?; }
            let tensors = names.iter().map(|name| file.tensor(name)?.data()?.map().map(<[u8]>::to_vec)).collect::<Result<Vec<_>, _>>()?;
        },
        Select => call! { |path, names|
            let file = upstream_v2::Source::options().map(false).open(&path)?;
            let tensors = names.iter().map(|name| file.tensor(name)?.data()?.bytes()).collect::<Result<Vec<_>, _>>()?;
        },
        Views if prefetch => call! { |path|
            let file = upstream_v2::Source::open(&path)?;
            for tensor in file.tensors() { tensor.data()?.prefetch()?; }
            let views = file.tensors().map(|tensor| tensor.data()?.map()).collect::<Result<Vec<_>, _>>()?;
        },
        Views => call! { |path|
            let file = upstream_v2::Source::open(&path)?;
            let views = file.tensors().map(|tensor| tensor.data()?.map()).collect::<Result<Vec<_>, _>>()?;
        },
        Rows | Slice => bytes_of_matrix(
            work,
            call! { |path, name|
                let file = upstream_v2::Source::open(&path)?;
                let tensor = file.tensor(name)?;
                let (data, height, width) = (tensor.data()?.map()?, tensor.shape()[0] as usize, tensor.shape()[1] as usize);
            },
        ),
    };
    call.remark("upstream_v2 is ztensor 2 from crates.io")
}
