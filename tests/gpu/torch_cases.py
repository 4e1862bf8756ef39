"""PyTorch with its own cache on. Prints results that must be the same bare and preloaded."""

import os
import sys
import threading

import torch
import torch.distributed
import torch.multiprocessing


def graphs():
    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 8)).cuda()
    inputs = torch.randn(64, 512).cuda()
    model = torch.cuda.make_graphed_callables(model, (inputs.clone().requires_grad_(),))
    for step in range(3):
        model.zero_grad()
        model((inputs * step).requires_grad_()).square().sum().backward()
        print("graph", model[0].weight.grad.sum().item())
        torch.cuda.empty_cache()


def add_one(inbox, outbox):
    for tensors in iter(inbox.get, None):
        for tensor in tensors:
            tensor += 1
        sums = [tensor.sum().item() for tensor in tensors]
        del tensors, tensor
        outbox.put(sums)


def sharing():
    context = torch.multiprocessing.get_context("spawn")
    inbox, outbox = context.Queue(), context.Queue()
    child = context.Process(target=add_one, args=(inbox, outbox))
    child.start()
    for step in range(3):
        tensors = [torch.full((size,), float(step + size % 7), device="cuda") for size in (10, 200_000, 200_001) * 4]
        tensors += [torch.full((size,), 2.0, device="cuda") for size in (3_000_000, 3_000_001, 3_000_002)]
        torch.cuda.synchronize()
        inbox.put(tensors)
        print("shared", outbox.get(timeout=60), [tensor.sum().item() for tensor in tensors])
        del tensors
        torch.cuda.ipc_collect()
        torch.cuda.empty_cache()
    inbox.put(None)
    child.join()


def nccl():
    store = f"file://{os.getcwd()}/store-{os.getpid()}"
    torch.distributed.init_process_group("nccl", init_method=store, rank=0, world_size=1)
    values = torch.arange(1_000_000, device="cuda")
    torch.distributed.all_reduce(values)
    print("nccl", values.sum().item())
    torch.distributed.destroy_process_group()


def loader():
    data = torch.utils.data.TensorDataset(torch.randn(512, 4096))
    batches = torch.utils.data.DataLoader(data, 32, num_workers=2, pin_memory=True, multiprocessing_context="fork")
    for _ in range(2):
        print("loader", sum(batch.cuda(non_blocking=True).double().sum().item() for (batch,) in batches))


def snapshots():
    weights = torch.zeros(16 << 20, device="cuda")
    done = threading.Event()

    def train():
        while not done.wait(0.0002):
            weights.add_(1)

    trainer = threading.Thread(target=train)
    trainer.start()
    copies = [weights.cpu() for _ in range(20)]
    done.set()
    trainer.join()
    print("snapshots that mix two versions", sum(bool(copy.min() != copy.max()) for copy in copies))


def fill():
    target = int(torch.cuda.mem_get_info()[1] * 0.95)
    for count in (1, 7, 3000, 40, 2, 700, 1):
        size = target // count >> 21 << 21
        blocks = [torch.full((size // 8,), count, dtype=torch.int64, device="cuda") for _ in range(count)]
        print("filled", count, sum(block[-1].item() for block in blocks))
        del blocks
        torch.cuda.empty_cache()


if __name__ == "__main__":
    torch.manual_seed(0)
    for name in sys.argv[1:]:
        globals()[name]()
