"""Writes a random-weight checkpoint with MedGemma 4B's dimensions (8.6 GB), to time conversion.

python tools/real_size.py FOLDER
/usr/bin/time -v overread convert FOLDER --name real-size --runtime tensorrt
"""

import sys

import torch

import random_checkpoints

if __name__ == "__main__":
    config, processor = random_checkpoints.gemma3(real_size=True)
    model = random_checkpoints.random_model(config, processor, torch.bfloat16)
    model.save_pretrained(sys.argv[1], max_shard_size="5GB")
    processor.save_pretrained(sys.argv[1])
    print(f"{model.num_parameters():,} parameters")
