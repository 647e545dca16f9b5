# Written by conda-gpu. Install it with `conda gpu-create -n NAME --lockfile FILE`, conda-lock or micromamba.
# `conda env create` cannot install it.
version: 1
metadata:
  content_hash:
    linux-64: 2e2333ae96c96fe09a5ba73dfabef0029c6aaab7f9fdc5f306643812df698e59
  channels:
  - url: https://example.org/forge
    used_env_vars: []
  platforms:
  - linux-64
  sources:
  - conda-gpu
  custom_metadata:
    created_by: conda-gpu 0.1.0
    conda_gpu: '{"format": 5, "specs": ["tensorflow=2.20"], "pip": ["ops", "docopt", "tool"], "project": {"files": [], "templates": [], "specs": ["tensorflow=2.20"], "pip": ["-e ./ops -C fast=1", "docopt", "git+https://example.org/tool"], "nvcc": false, "digest": ""}, "platforms": {"linux-64": {"frameworks": [{"name": "tensorflow", "version": "2.20.0", "manager": "pip", "cuda": "12.6", "cudnn": "9.12.0.46", "kernels": "native"}], "machines": [{"format": 1, "platform": "linux-64", "driver": {"version": "570.86.10", "cuda": "12.8"}, "glibc": "2.28", "avx": true, "wsl": false, "gpus": [{"name": "GeForce RTX 3060", "compute_capability": "8.6", "memory_mib": null}]}], "serves": {"driver": "525.60.13", "compute_capabilities": ["7.5", "8.0", "8.6", "8.9", "9.0"]}, "count": 22, "request": {"sources": {"1": {"path": "ops", "editable": true, "settings": ["fast=1"]}, "3": {"address": "git+https://example.org/tool"}}}, "facts": {"conda:cuda-cudart": {"title": "cuda-cudart 12.6.1", "evidence": "metadata", "provides_cuda": "12.6"}, "conda:cuda-nvcc-tools": {"title": "cuda-nvcc-tools 12.6.1", "evidence": "metadata", "needs_cuda": "12.6.*"}, "conda:cuda-nvrtc": {"title": "cuda-nvrtc 12.6.1", "evidence": "metadata", "provides_cuda": "12.6"}, "conda:cudnn": {"title": "cudnn 9.12.0.46", "evidence": "metadata", "provides_cudnn": "9.12.0.46"}, "pip:tensorflow": {"title": "TensorFlow 2.20.0", "evidence": "catalogue", "code": [{"of": "build", "sass": ["6.0", "7.0", "8.0", "8.9"], "partial": ["9.0"], "ptx": ["9.0"], "ptx_cuda": "12.5"}], "needs_cuda": ">=12.5,<13", "needs_cudnn": ">=9.3,<10", "needs_ptxas": true, "needs_libdevice": true, "needs_avx": true, "glibc": "2.17", "failures": [{"cards": ">=10", "cuda": "*", "what": "the driver rejects its PTX"}]}}, "builds": {"docopt": {"source": {}}, "ops": {"source": {"path": "ops", "editable": true, "settings": ["fast=1"]}, "version": "1.0", "sha256": "f5768d26d4931696c46f94a621980a79792381a0e0b4c5c045450286b90807e3", "dependencies": {"einops": "*", "tensorflow": "*"}, "compiles": "cuda", "framework": "tensorflow", "tools": ["libcublas-dev"], "switches": ["FAST"], "requires": ["einops"]}, "tool": {"source": {"address": "git+https://example.org/tool"}, "version": "1.0", "sha256": "c31c080d093353b117873dec5767e74801c98f912d168d9c1554975d1c49475a", "commit": "d8f6a519cf05670f8b799597191a8f3cff1293c0"}}, "toolchain": [{"url": "https://example.org/forge/linux-64/cuda-nvcc-12.6.1-0.tar.bz2", "sha256": "f2b4b51b4f2579dfc33d271e998e3944d7210bb588b86e24e068c7300f631c4c", "md5": "29061b449225e8fcb93b736a0f2e703a"}, {"url": "https://example.org/forge/linux-64/cuda-version-12.6-0.tar.bz2", "sha256": "b43e890768308570893fc1702e6c84cf37da7113347efac34d9d9097b4a0fdf1", "md5": "a922363c57666a88f947c38ae66bf54f"}, {"url": "https://example.org/forge/linux-64/gxx-14.3.0-0.tar.bz2", "sha256": "dca7320c79c875b3e4ebdfdff4ca4e02412c94b0bddc76f6b24cf0d6986ccf90", "md5": "9fe529980da68f2466643061fda0fb18"}]}}}'
package:
- name: cuda-cudart
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/cuda-cudart-12.6.1-0.tar.bz2
  hash:
    md5: a309f7dca18849f51bad60c441755185
    sha256: 41c3a9dccd3a3fe4619df02cc40dddfb99e1e676558e6e127d88589fe8e60dba
  category: main
  optional: false
- name: cuda-cupti
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/cuda-cupti-12.6.1-0.tar.bz2
  hash:
    md5: 0421807eee6094b52656fbab9a16b7c3
    sha256: ecb381c60a7e436dc042797ce8548dbd2e4897e36671798c526ff4e57843074b
  category: main
  optional: false
- name: cuda-nvcc-tools
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/cuda-nvcc-tools-12.6.1-0.tar.bz2
  hash:
    md5: de95df1808a77965a7d3237137361c6c
    sha256: bca28a6513a493b4a58fed8e9d549e28ebe6b671026f45f8302c844cf500f696
  category: main
  optional: false
- name: cuda-nvrtc
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/cuda-nvrtc-12.6.1-0.tar.bz2
  hash:
    md5: b251ceaeef21a3ef3ab4384afe673be8
    sha256: 5c7eaf33eb2aa14fe58f4b753bf6f0905bc8d239b45bb15249b630517cbd98ec
  category: main
  optional: false
- name: cuda-version
  version: '12.6'
  build: '0'
  manager: conda
  platform: linux-64
  dependencies: {}
  url: https://example.org/forge/linux-64/cuda-version-12.6-0.tar.bz2
  hash:
    md5: a922363c57666a88f947c38ae66bf54f
    sha256: b43e890768308570893fc1702e6c84cf37da7113347efac34d9d9097b4a0fdf1
  category: main
  optional: false
- name: cudnn
  version: 9.12.0.46
  build: cuda12_0
  manager: conda
  platform: linux-64
  dependencies:
    __glibc: '>=2.28'
    cuda-version: '>=12,<13'
  url: https://example.org/forge/linux-64/cudnn-9.12.0.46-cuda12_0.tar.bz2
  hash:
    md5: dad814b95ab7732ab7bc8785c962b7bd
    sha256: f137b91ccf9efe7a0f63591ec78904f53c0c36aa0f8db765cd2d9036fb80daa9
  category: main
  optional: false
- name: h5py
  version: 3.14.0
  build: py312_0
  manager: conda
  platform: linux-64
  dependencies:
    python: 3.12.*
  url: https://example.org/forge/linux-64/h5py-3.14.0-py312_0.tar.bz2
  hash:
    md5: e64a504547de450610f207a3ac7658a3
    sha256: b3aca3b36dcecf8f2c975467ff861f15115e03c6332cdfbfb39f72a892d86766
  category: main
  optional: false
- name: libcublas
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/libcublas-12.6.1-0.tar.bz2
  hash:
    md5: c066f55920b3616a647cae28ff1f88b8
    sha256: 0434179ff1b0695e7b4b65af3e82d55744a3045ca44550197c46091226adc5bc
  category: main
  optional: false
- name: libcufft
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/libcufft-12.6.1-0.tar.bz2
  hash:
    md5: b5565d320841ce417f16da3dcfcca2e6
    sha256: 948171de1b9f494f92f7202d5b22fa89f3665a4f39a59baa42b21db901a8876c
  category: main
  optional: false
- name: libcurand
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/libcurand-12.6.1-0.tar.bz2
  hash:
    md5: 96064d3465dde54709fb1a60b2728599
    sha256: 5eb84176be963d56506c17b36f25d2c769591d2edcc7a131e45991131cb2a469
  category: main
  optional: false
- name: libcusolver
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/libcusolver-12.6.1-0.tar.bz2
  hash:
    md5: 95186743df7d983467d458208bb57aef
    sha256: 9b36ec60fd1c9263959914f0520bc311fe8f61cbc0a0668f03ec2284b900e479
  category: main
  optional: false
- name: libcusparse
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/libcusparse-12.6.1-0.tar.bz2
  hash:
    md5: 12af7a8d769eb84c193d7506ee63afb3
    sha256: 36b94af8b823834608c75ac4330d2e125208c5b3c5619fbe3e7131cc912f66cc
  category: main
  optional: false
- name: libnvjitlink
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/libnvjitlink-12.6.1-0.tar.bz2
  hash:
    md5: 6f7dd08d4d538137f1271a510b9b70ba
    sha256: 7102d776eb53bdce65d068eea0411b0bb9004a0e59b56fe9f0052da8eb507f41
  category: main
  optional: false
- name: nccl
  version: 12.6.1
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    cuda-version: 12.6.*
  url: https://example.org/forge/linux-64/nccl-12.6.1-0.tar.bz2
  hash:
    md5: 479399d2c5dca81c6f2d11b8a58c21d7
    sha256: d142cb4d660091e8aff69ccac09ce95ed270086a4784b133f4a7fc79184c6385
  category: main
  optional: false
- name: numpy
  version: 2.2.6
  build: py312_0
  manager: conda
  platform: linux-64
  dependencies:
    python: 3.12.*
  url: https://example.org/forge/linux-64/numpy-2.2.6-py312_0.tar.bz2
  hash:
    md5: 00c8c09e85e33d3ab01fc31e3cbb8976
    sha256: c8a577a69956abd79a7f7f5bcfa3ca047813e6627ce4e45ac881562c5ad27a12
  category: main
  optional: false
- name: pip
  version: '25.0'
  build: '0'
  manager: conda
  platform: linux-64
  dependencies: {}
  url: https://example.org/forge/linux-64/pip-25.0-0.tar.bz2
  hash:
    md5: 9964058c92577bc138bfb697650d04ca
    sha256: 327e5821e50e5d2421e5d410214610bbe51931540026bdf0189b0247785f5542
  category: main
  optional: false
- name: protobuf
  version: 6.33.5
  build: py312_0
  manager: conda
  platform: linux-64
  dependencies:
    python: 3.12.*
  url: https://example.org/forge/linux-64/protobuf-6.33.5-py312_0.tar.bz2
  hash:
    md5: 23e5af712bccfb26542ba56ebf16bb77
    sha256: 639f52c574d3bc847c6a27f933e9060adc4c4930bc6bcece9e48c35c93499846
  category: main
  optional: false
- name: python
  version: 3.12.8
  build: cpython_0
  manager: conda
  platform: linux-64
  dependencies:
    pip: ''
  url: https://example.org/forge/linux-64/python-3.12.8-cpython_0.tar.bz2
  hash:
    md5: 10db9c042d12f4b76cd353a1bea0361d
    sha256: 71cf8e3262ee40d65b2960c5cf0a8ded63a8df6f3ec651ac5278e333014f88a6
  category: main
  optional: false
- name: docopt
  version: 0.6.2
  manager: pip
  platform: linux-64
  dependencies: {}
  url: https://example.org/files/docopt-0.6.2.tar.gz
  hash:
    sha256: 408bee5f95e1491313f2cf92be4886a85f3f643a399c0fa01418981aea7e47af
  category: main
  optional: false
- name: einops
  version: 0.8.0
  manager: pip
  platform: linux-64
  dependencies: {}
  url: https://example.org/files/einops-0.8.0-py3-none-any.whl
  hash:
    sha256: 5ca589fbfffcb6f16283fc379dd32b664d88207857c50012da12bf7ba65252c6
  category: main
  optional: false
- name: keras
  version: 3.12.0
  manager: pip
  platform: linux-64
  dependencies:
    h5py: '*'
  url: https://example.org/files/keras-3.12.0-py3-none-any.whl
  hash:
    sha256: 231e949f3a9bb20e9579f496ea6ddd03e5814ebbe222d1d9daa8e3107b713922
  category: main
  optional: false
- name: tensorflow
  version: 2.20.0
  manager: pip
  platform: linux-64
  dependencies:
    keras: '>=3.10'
    numpy: <2.3,>=1.26
    protobuf: '>=4'
  url: https://example.org/files/tensorflow-2.20.0-cp312-cp312-manylinux2014_x86_64.whl
  hash:
    sha256: af2d2ad07b0fe61e807c3391ae8bee4807eedad10f64b5f26c81a14e47016c92
  category: main
  optional: false
