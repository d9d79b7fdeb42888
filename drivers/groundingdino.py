"""Takes a training step with a shallow GroundingDINO and a made-up BERT, and runs its demo on the checkpoint.

The repository has no script that trains. Off CUDA it does not reach `_C`. At commit 856dde2 it passes on lavapipe with
CPU tensors, on PyTorch 2.10.
"""

import torch
import transformers
from common import Checkout, copy_of_checkout, report
from detectors import run_counting

CONFIG = "groundingdino/config/GroundingDINO_SwinT_OGC.py"
# The repository has no script that trains.
TRAIN = f"""
import torch
from groundingdino.models import build_model
from groundingdino.util.slconfig import SLConfig

torch.manual_seed(0)
model = build_model(SLConfig.fromfile({CONFIG!r})).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
found = model(torch.randn(1, 3, 96, 128).cuda(), captions=["cat . dog ."])
loss = (found["pred_boxes"] - 0.25).abs().mean() + found["pred_logits"].sigmoid().mean()
loss.backward(), optimizer.step()
print("loss", loss.item(), model.transformer.decoder.layers[0].cross_attn.sampling_offsets.bias.grad.norm().item())
torch.save({{"model": model.state_dict()}}, "seeded.pth")
"""


def drive(checkout: Checkout) -> None:
    torch.manual_seed(0)
    words = checkout.write("bert/vocab.txt", "\n".join("[PAD] [UNK] [CLS] [SEP] [MASK] . ? cat dog".split()))
    transformers.BertTokenizer(str(words)).save_pretrained(words.parent)
    sizes = dict(vocab_size=9, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(words.parent)
    for name, value in dict(text_encoder_type='"bert"', enc_layers="1", dec_layers="2", num_queries="20").items():
        checkout.set(CONFIG, f"{name} = ", value)

    checkout.write("train.py", TRAIN)
    output = run_counting(checkout, "train.py", "deformable_attention deformable_attention_backward")
    report("loss, and the norm of the offsets' gradient", r"loss (\S+) (\S+)", output)
    if checkout.stops_early:
        return
    # The demo scales the long side to 1,333, so a narrow picture stays small.
    checkout.picture("picture.jpg", 400, 40, 0)
    demo = f"demo/inference_on_a_image.py -c {CONFIG} -p seeded.pth -i picture.jpg -t cat.dog. -o out"
    run_counting(checkout, demo, "deformable_attention")
    assert (checkout.root / "out/pred.jpg").exists()


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
