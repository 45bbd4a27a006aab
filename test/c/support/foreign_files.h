/* Small files in the forms of other tools, which rblens does not write. */
#ifndef RBL_TEST_FOREIGN_FILES_H
#define RBL_TEST_FOREIGN_FILES_H

static const char *const FOREIGN_FILES[] = {
    "{\"mode\":\"object\",\"interval\":2,\"samples\":9,\"frames\":{\"1\":{\"name\":\"a\\u00e9\\ud83d\\ude00\\n\","
    "\"file\":"
    "\"a.rb\",\"line\":1,\"total_samples\":8,\"samples\":3,\"lines\":{\"2\":[8,3]}},\"2\":{\"name\":\"b\",\"samples\":"
    "5}}}",
    "{\"shared\":{\"frames\":[{\"name\":\"a\"},{\"name\":\"b\"}]},\"profiles\":[{\"type\":\"evented\",\"unit\":"
    "\"none\","
    "\"events\":[{\"type\":\"O\",\"frame\":0,\"at\":0},{\"type\":\"O\",\"frame\":1,\"at\":1.5},{\"type\":\"C\","
    "\"frame\":1,"
    "\"at\":3},{\"type\":\"C\",\"frame\":0,\"at\":4e1}]}]}",
    "{\"meta\":{\"product\":\"Ruby/"
    "Vernier\",\"startTime\":1.7e12,\"categories\":[{\"name\":\"Stalled\"}]},\"threads\":[{"
    "\"stringArray\":[\"a\"],\"funcTable\":{\"name\":[0]},\"frameTable\":{\"func\":[0]},\"stackTable\":{\"frame\":[0,0]"
    ","
    "\"prefix\":[null,0],\"category\":[1,0]},\"samples\":{\"stack\":[0,1,null],\"time\":[5,6,9],\"weight\":[2,3,1]}}]}",
    "{\"meta\":{\"product\":\"Ruby/"
    "Vernier\",\"categories\":[{\"name\":\"Idle\"}]},\"threads\":[{\"stringArray\":[\"a\"],"
    "\"funcTable\":{\"name\":[0]},\"frameTable\":{\"func\":[0]},\"stackTable\":{\"frame\":[0,0],\"prefix\":[null,0],"
    "\"category\":[1,0]},\"samples\":{\"stack\":[0,1,1],\"time\":[5,16,49],\"weight\":[2,3,1]},\"markers\":{\"data\":["
    "{\"type\":\"GC_PAUSE\"},{\"type\":\"THREAD_SUSPENDED\"}],\"startTime\":[6,14],\"endTime\":[8,23]}}]}",
    "{\"meta\":{\"product\":\"ruby\"},\"threads\":[{\"isJsTracer\":true,\"stringArray\":[\"a\",\"rb_vm_exec\"],"
    "\"funcTable\":{\"name\":[0,1,0],\"isJS\":[true,false,false]},\"frameTable\":{\"func\":[0,1,2]},\"stackTable\":{"
    "\"frame\":[1,0,2],\"prefix\":[null,0,1]},\"samples\":{\"stack\":[2,1,0],\"time\":[9,5,70]}}]}",
    "{\"duration_ns\":90,\"functions\":[{\"implementation\":\"ruby\",\"name\":\"a\",\"filename\":\"a.rb\"},{"
    "\"implementation\":\"native\","
    "\"name\":\"rb_vm_exec\"}],\"locations\":[{\"function_index\":0,\"lineno\":3},{\"function_index\":1}],\"samples\":["
    "{\"stack\":[0,0],\"native_stack\":[1],\"ruby_thread_id\":7,\"elapsed_ns\":5e6},{\"stack\":[0],\"elapsed_ns\":2e6}]"
    "}",
    "rbspy02\n{\"sample_rate\":100}\n{\"trace\":[{\"name\":\"b [c function]\"},{\"name\":\"<main>\",\"absolute_path\":"
    "\"a.rb\",\"lineno\":3}],\"pid\":7,\"thread_id\":1,\"time\":{\"secs_since_epoch\":9,\"nanos_since_epoch\":5}}\n"
    "{\"trace\":[],\"pid\":7,\"thread_id\":2,\"time\":{\"secs_since_epoch\":10,\"nanos_since_epoch\":6}}\n",
    "rbspy00\n[{\"name\":\"a\",\"relative_path\":\"a.rb\",\"lineno\":3}]\n[]\n",
    "# run 2\n<main> - a.rb:3;b [c function] - (unknown) 7\n<main> - a.rb:4 2\n",
    "{\"mode\":\"cpu\",\"interval\":1000,\"missed_samples\":9,\"frames\":{\"1\":{\"name\":\"a\"},\"2\":{\"name\":"
    "\"(marking)\"}},\"raw\":[1,1,2,1,2,2,1,1,1],\"raw_timestamp_deltas\":[900,800,0,1000,700],"
    "\"raw_sample_timestamps\":[900,4000,9000,9000,50000]}",
    "\x04\x08{\x08:\x09mode:\x08"
    "cpu:\x0Dmetadata[\x0Bo:\x06"
    "A\x06:\x07@aI\"\x06x\x06:\x06"
    "ET@\x08U;\x08"
    "f\x06"
    "1"
    "Iu;\x08\x06x\x06;\x0AT}\x06i\x06i\x07"
    "0l+\x06\x01\x02:\x0B"
    "frames{\x06i\x06{\x07:\x09name@\x08:\x0Csamplesi\x0A",
};

#endif
